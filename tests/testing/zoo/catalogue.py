"""Every maker in the zoo, by name."""

import inspect

from tests.testing.zoo import behaviour, bystanders, culprits, hidden, numerics, symmetries

MAKERS = {
    name: maker
    for module in (numerics, symmetries, behaviour, culprits, hidden, bystanders)
    for name, maker in inspect.getmembers(module, inspect.isfunction)
    if maker.__module__ == module.__name__ and not name.startswith("_")
}
