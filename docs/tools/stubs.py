"""The stubs through which editors and type checkers see what the registry exports at run time."""

import ast
import builtins
import functools
import inspect
import re
import sys
import textwrap

import minifw
from minifw.core.pytorch_paths import HOMES
from minifw.ops.registry import EXPORTS

HEADER = """# Written by docs/tools/generate.py.
# fmt: off
"""


@functools.cache
def imports_of(module):
    """For each name that a module imports: a statement that does so."""
    found = {}
    for node in ast.walk(ast.parse(inspect.getsource(sys.modules[module]))):
        for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
            source = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            found[alias.asname or alias.name] = f"{source}import {ast.unparse(alias)}"
    return found


class Stub:
    """The definitions of one namespace, and the imports that their annotations need."""

    def __init__(self, names):
        self.names, self.imports = names, set()

    def annotation(self, text, module):
        def resolve(match):
            name = match[0]
            if hasattr(builtins, name):
                if name not in self.names:
                    return name
                self.imports.add("import builtins")
                return f"builtins.{name}"
            statement = {"Any": "from typing import Any", **imports_of(module)}.get(name)
            statement = statement or f"from {module} import {name}"
            if name in self.names and name != "Tensor":  # such as the class `memory_format`
                statement, name = f"{statement} as _{name}", f"_{name}"
            self.imports.add(statement)
            return name

        return re.sub(r"(?<![\w.])[A-Za-z_]\w*", resolve, text)

    def definition(self, name, function, is_method):
        model = inspect.unwrap(function)
        module = getattr(model, "func", model).__globals__["__name__"]  # where it was annotated
        signature = inspect.signature(function)
        parameters = [
            parameter.replace(
                annotation=Source(self.annotation(parameter.annotation, module)),
                default=shown_default(parameter.default),
            )
            for parameter in signature.parameters.values()
        ]
        if is_method:
            parameters[0] = parameters[0].replace(name="self", annotation=inspect.Parameter.empty)
        result = Source(self.annotation(signature.return_annotation, module))
        text = inspect.getdoc(function)
        text += "\n" * ("\n" in text)
        head = f"def {name}{inspect.Signature(parameters, return_annotation=result)}:\n"
        return head + textwrap.indent(f'"""{text}"""\n', "    ")

    def definitions(self, namespace):
        first_names, text = {}, ""
        for name, function in sorted(EXPORTS[namespace].items()):
            first = first_names.setdefault(function, name)
            if first == name:
                text += self.definition(name, function, namespace == "Tensor")
            else:
                text += f"{name} = {first}\n"
        return text

    def whole(self, module, body):
        imports = "".join(f"{statement}\n" for statement in sorted(self.imports))
        return f'{HEADER}"""{sys.modules[module].__doc__}"""\n\n{imports}\n{body}'


class Source(str):
    """Text that a signature prints as it is."""

    __repr__ = str.__str__


def shown_default(value):
    is_literal = value is None or type(value) in (bool, int, float, str, tuple)
    return value if is_literal or value is inspect.Parameter.empty else Source("...")


def listed(module):
    names = textwrap.fill(", ".join(f'"{name}"' for name in module.__all__), 96)
    return f"__all__ = [\n{textwrap.indent(names, '    ')},\n]\n"


def of_module(module, namespace, *imports):
    stub = Stub(module.__all__)
    stub.imports.update(imports)
    return stub.whole(module.__name__, listed(module) + stub.definitions(namespace))


def of_methods():
    stub = Stub(EXPORTS["Tensor"])
    body = "class Methods:\n" + textwrap.indent(stub.definitions("Tensor"), "    ")
    return stub.whole("minifw._tensor.methods", body)


def of_top():
    stub = Stub(minifw.__all__)
    body = listed(minifw) + "__version__: str\n" + stub.definitions("minifw")
    stub.imports.remove("from minifw._tensor import Tensor")
    for home, names in minifw._HOMES.items():
        stub.imports.update(f"from minifw.{home} import {n} as {n}" for n in names.split())
    for name in minifw._MODULES:
        if HOMES.get(name, name) == name:
            stub.imports.add(f"from minifw import {name} as {name}")
        else:
            body += f"{name}: Any\n"
    for name, value in minifw._OTHER_NAMES.items():
        kind = {float: "builtins.float", minifw.dtype: "dtype"}.get(type(value))
        kind = "memory_format" if isinstance(value, minifw.memory_format) else kind
        body += f"{name}: {kind}\n" if kind else f"{name} = Tensor.{name}\n"
    return stub.whole("minifw", body)


def render():
    """Each stub, by its path in the package."""
    error = "from minifw.backends.reference.linalg import LinAlgError as LinAlgError"
    return {
        "__init__.pyi": of_top(),
        "_tensor/methods.pyi": of_methods(),
        "fft.pyi": of_module(minifw.fft, "fft"),
        "linalg.pyi": of_module(minifw.linalg, "linalg", error),
        "nn/functional.pyi": of_module(minifw.nn.functional, "F"),
        "special.pyi": of_module(minifw.special, "special"),
    }
