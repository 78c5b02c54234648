# The same checks, at the same versions, as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, import order and mypy
        entry: make lint
        language: system
        pass_filenames: false
        types: [python]
