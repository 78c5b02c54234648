"""What every point model promises, as checks that anyone can run on their own."""

from ._checks import CONTRACT, assert_contract

__all__ = ["CONTRACT", "assert_contract"]
