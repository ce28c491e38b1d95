"""Puts nodes in an order in which they can run.

The standard asks that of a file, but float16 converters append the casts of a model's inputs after all else.
"""

from collections.abc import Iterable

from lanewise.formats.model import Operation


def in_running_order(operations: Iterable[Operation]) -> tuple[Operation, ...]:
    """An order that is right already is kept. A cycle is left for the check of undefined names to refuse."""
    pending = list(operations)[::-1]
    producers = {name: operation for operation in pending for name in operation.outputs if name}
    entered: set[Operation] = set()
    ordered: dict[Operation, None] = {}
    while pending:
        operation = pending[-1]
        if operation in entered:
            ordered.setdefault(pending.pop())
        else:
            entered.add(operation)
            sources = (producers[name] for name in operation.reads if name in producers)
            pending += [source for source in sources if source not in entered]
    return tuple(ordered)
