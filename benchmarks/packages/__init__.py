"""The equivariance tester on other people's packages."""
