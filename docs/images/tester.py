"""Draw tester.png, the plot of the tutorial's report: python docs/images/tester.py"""

import doctest
from pathlib import Path

if __name__ == "__main__":
    folder, names = Path(__file__).parent, {}
    for example in doctest.DocTestParser().get_examples(
        (folder / "../tutorial-test.md").read_text()
    ):
        exec(example.source, names)
    names["report"].plot(folder / "tester.png")
