"""Wraps a function of any kind in a span. A generator is in its span only while it runs."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

Function = Callable[..., Any]


def decorate(function: Function, new_span: Callable[[], AbstractContextManager[None]]) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with new_span():
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        resume, given = inner.send, None
        while True:
            try:
                with new_span():
                    item = resume(given)
            except StopIteration as stop:
                return stop.value
            try:
                resume, given = inner.send, (yield item)
            except BaseException as error:
                resume, given = inner.throw, error

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        resume, given = inner.asend, None
        while True:
            try:
                with new_span():
                    item = await resume(given)
            except StopAsyncIteration:
                return
            try:
                resume, given = inner.asend, (yield item)
            except BaseException as error:
                resume, given = inner.athrow, error

    if inspect.isasyncgenfunction(function):
        return wraps(function)(async_generator)
    if inspect.isgeneratorfunction(function):
        return wraps(function)(generator)
    return wraps(function)(coroutine if inspect.iscoroutinefunction(function) else call)
