"""The API reference, from the signatures and docstrings of what each `__all__` lists."""

import html
import inspect
import re

import minifw


def has_a_page(value):
    """Whether it is a module with a list of public names, and no mere alias of another."""
    return inspect.ismodule(value) and "__all__" in vars(value)


def public_modules(module=minifw):
    """The module, and those that it lists in turn."""
    yield module
    for name in module.__all__:
        child = getattr(module, name)
        if has_a_page(child):
            yield from public_modules(child)


_PUBLIC = {id(getattr(module, name)) for module in public_modules() for name in module.__all__}


def public_members(cls):
    """The methods and properties that a class defines, or takes from a base that is not public."""
    members = {}
    for base in cls.__mro__:
        if base is not cls and (id(base) in _PUBLIC or not base.__module__.startswith("minifw")):
            break
        members = vars(base) | members
    kinds = (inspect.isroutine, lambda member: isinstance(member, property))
    return {
        name: getattr(cls, name)
        for name, member in sorted(members.items())
        if name[0] != "_" and hasattr(cls, name) and any(is_kind(member) for is_kind in kinds)
    }


def call(name, function):
    """How a function or a class is called, without the annotations."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a property, a constant, or a subclass of a built-in type
        return name
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self" or "." in name]
    return name + re.sub(r"<function (\w+) .*?>", r"\1", str(inspect.Signature(bare)))


def escaped(text):
    """A docstring as Markdown: only its backticks are markup."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [
        re.sub(r"([*\[]|\b_|_\b)", r"\\\1", html.escape(x, quote=False)) for x in parts[::2]
    ]
    return "".join(parts)


def entry(name, value):
    return f"`{call(name, value)}`\n\n{escaped(inspect.getdoc(value))}\n\n"


def render(module):
    """One module's page."""
    text, others = f"# {module.__name__}\n\n{escaped(inspect.getdoc(module))}\n\n", []
    for name in sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        if inspect.isroutine(value) or inspect.isclass(value):
            text += f"### {escaped(name)}\n\n{entry(name, value)}"
        elif not has_a_page(value):
            others.append(f"`{name}`")
        for member in public_members(value).items() if inspect.isclass(value) else ():
            text += "".join(f"> {line}\n" for line in entry(*member).splitlines())
        text += "\n"
    return text + (f"### Other names\n\n{', '.join(others)}\n" if others else "")
