"""Greenlets, as under gevent, take turns on one thread. The layer knows only the thread."""

import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

State = TypeVar("State")

if TYPE_CHECKING:
    ThreadLocal = threading.local
else:
    # Monkey-patching turns each name of this class into one that is local to a greenlet.
    ThreadLocal = next(
        kind
        for kind in object.__subclasses__()
        if (kind.__module__, kind.__name__) == ("_thread", "_local")
    )


def follow_greenlets(
    save: Callable[[], State], restore: Callable[[State], None], inherit: Callable[[State], State]
) -> bool:
    """Give each greenlet of this thread a state of its own. False while greenlet is loading.

    A greenlet starts with what it inherits from the state of its creator.
    """
    greenlet = sys.modules["greenlet"]
    if not hasattr(greenlet, "settrace"):
        return False
    states: WeakKeyDictionary[Any, State] = WeakKeyDictionary()

    def first_state(newcomer: Any) -> State:
        spawner = getattr(newcomer, "spawning_greenlet", None)  # in gevent, the parent is its hub
        creator = spawner() if spawner else None
        while creator is None or creator not in states:
            creator = newcomer = newcomer.parent
        return inherit(states[creator])

    def on_switch(event: str, pair: tuple[Any, Any]) -> None:
        origin, target = pair
        states[origin] = save()
        restore(states[target] if target in states else first_state(target))
        if earlier_hook:
            earlier_hook(event, pair)

    # All that is open so far was opened before there were greenlets, and so by the main one.
    current = main = greenlet.getcurrent()
    while main.parent is not None:
        main = main.parent
    states[main] = save()
    if current is not main:
        restore(first_state(current))
    earlier_hook = greenlet.settrace(on_switch)
    return True
