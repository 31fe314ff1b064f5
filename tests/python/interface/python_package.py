"""The Python interface: each name in a public module's __all__, and the members of its classes."""

import ast
import collections
import importlib
import inspect
import pkgutil
from inspect import Parameter

# They lack an underscore because the package's own modules share them.
INTERNAL = {
    *(
        f"Tracer.{name}"
        for name in ("dtype_name", "is_integer", "is_weak", "traced_by", "variable")
    ),
    *(f"{name}.__init__" for name in ("DeviceArray", "Program", "Tracer")),
}


def public_modules(package):
    parts = [each.name for each in pkgutil.iter_modules(package.__path__)]
    return [package.__name__, *(f"{package.__name__}.{p}" for p in parts if not p.startswith("_"))]


def _plain(parameter):
    """Without its annotation, and with a default that reads back."""
    default = parameter.default
    if default is not Parameter.empty:
        try:
            ast.literal_eval(repr(default))
        except (SyntaxError, ValueError):
            default = f"<{getattr(default, '__name__', type(default).__name__)}>"
    return parameter.replace(annotation=Parameter.empty, default=default)


def _signature(function):
    return str(inspect.Signature(map(_plain, inspect.signature(function).parameters.values())))


def _with_own_bases(cls):
    """A base that is the package's own is no part of the interface, but its members are."""
    return [each for each in cls.__mro__ if each is cls or each.__module__.startswith("lamina._")]


def _members(cls):
    members = collections.ChainMap(*map(vars, _with_own_bases(cls)))
    for name, member in sorted(members.items()):
        if f"{cls.__name__}.{name}" in INTERNAL:
            continue
        if not name.startswith("_"):
            value = getattr(cls, name)
            yield name, _signature(value) if inspect.isroutine(value) else "attribute"
        elif name.endswith("__") and _is_written_by_us(member):
            has_keywords = name in ("__call__", "__dlpack__", "__init__")
            yield name, _signature(member) if has_keywords else "special method"


def _is_written_by_us(member):
    """What dataclasses add differs between versions of Python."""
    code = inspect.unwrap(member).__code__ if inspect.isfunction(member) else None
    return code and code.co_filename.endswith(".py") and "dataclasses" not in code.co_filename


def entries(module_name):
    module, found = importlib.import_module(module_name), {}
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module_name}.{name}"
        if inspect.isclass(value):
            bases = _with_own_bases(value)[-1].__bases__
            found[path] = f"class({', '.join(base.__name__ for base in bases)})"
            found |= {f"{path}.{member}": text for member, text in _members(value)}
        else:
            found[path] = _signature(value) if callable(value) else type(value).__name__
    return found


def _parameters(signature):
    return list(inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters.values())


def _carries_on(old, new):
    may_gain_a_name = (old.kind, new.kind) == (old.POSITIONAL_ONLY, old.POSITIONAL_OR_KEYWORD)
    may_gain_a_place = (old.kind, new.kind) == (old.KEYWORD_ONLY, old.POSITIONAL_OR_KEYWORD)
    return (
        (old.kind == new.kind or may_gain_a_name or may_gain_a_place)
        and (old.name == new.name or old.kind not in (old.POSITIONAL_OR_KEYWORD, old.KEYWORD_ONLY))
        and (old.default is old.empty or repr(old.default) == repr(new.default))
    )


def is_compatible(old, new):
    """Whether every call that the old signature took means the same to the new one."""
    if not (old.startswith("(") and new.startswith("(")):
        return old == new
    unmatched = _parameters(new)
    for parameter in _parameters(old):
        if parameter.kind == Parameter.KEYWORD_ONLY:
            heirs = [each for each in unmatched if each.name == parameter.name]
        elif parameter.kind == Parameter.VAR_KEYWORD:
            heirs = unmatched[-1:]
        else:
            heirs = unmatched[:1]
        if not heirs or not _carries_on(parameter, heirs[0]):
            return False
        unmatched.remove(heirs[0])
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return all(each.default is not each.empty or each.kind in variadic for each in unmatched)
