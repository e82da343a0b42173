"""R expressions as Python expressions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from jointinla.errors import Error
from jointinla.formula.syntax import Call, Literal, Name, Node, is_call, summands, unwrap, written
from jointinla.port import code, pasting
from jointinla.port.parsing import APPLY
from jointinla.port.scopes import ASSIGNMENTS, Refusal, Scope, spelled, walk
from jointinla.r.calling import EXPORTS, FUNCTIONS, spelling
from jointinla.r.distributions import RANDOM
from jointinla.r.evaluation import CONSTANTS
from jointinla.r.frames import Written, implied_names

# These are Python statements, so inside an expression they need a function of their own.
STATEMENTS = ("{", "for", "while", "repeat", "tryCatch", "try", "suppressWarnings", "system.time", "switch")
JUMPS = ("return", "break", "next")
_MAY_GIVE_FUNCTIONS = {"[[", "$", "identity", "I", "invisible", "print", "do.call", "Reduce", "suppressMessages"}


class Expressions(ABC):
    def __init__(self, names: code.Names, scope: Scope) -> None:
        self.names, self.scope = names, scope
        self.notes: dict[str, Node] = {}  # what the user should know, and where it first applies
        self.in_lambda = False
        self.has_free_names = False

    @abstractmethod
    def function(self, node: Call) -> str:
        """An expression for a function."""

    def expression(self, node: Node) -> str:
        node = unwrap(node)
        if isinstance(node, Literal):
            return _literal(node)
        if isinstance(node, Name):
            return self.variable(node.name)
        assert isinstance(node, Call)
        if is_call(node, "+", "-", arity=2):
            return self._sum(node)
        if node.function == APPLY:
            return code.call(self.expression(node.args[0]), *self.arguments(node.args[1:], node.names[1:]))
        if own := self.own_function(node.function):
            self.scope.calls = True
            return code.call(own, *self.arguments(node.args, node.names, self._parameters(node.function)))
        return self._special(node) or pasting.translate(self, node) or self.builtin(node.function, node)

    def variable(self, name: str) -> str:
        if not name or name == "...":
            raise Refusal("an argument is empty" if not name else "... can only be passed on to a function")
        if self.scope.owner(name):
            return self.names.python(name)
        if self.has_free_names and code.is_identifier(free := name.replace(".", "_")) and name not in CONSTANTS:
            return free
        if name in CONSTANTS:
            return {"T": "True", "F": "False"}.get(name, f"r.{name}")
        if name in FUNCTIONS:
            return f"r.{EXPORTS[name]}"
        if helper := pasting.helper(name):
            return f"r.foreign(rinla.{helper})"
        raise Refusal(f"{name!r} is never assigned, and is not among the functions that can be translated")

    def own_function(self, name: str) -> str | None:
        """The script's function of this name. As in R, a call passes over variables that hold something else."""
        owners = [scope for scope in self.scope.chain() if scope.binds(name)]
        if not any(name in scope.parameters or not all(map(self._is_data, scope.values[name])) for scope in owners):
            return None
        is_known = name in FUNCTIONS or len(owners) > 1
        if is_known and (name in owners[0].parameters or not all(_is_function(z) for z in owners[0].values[name])):
            return code.call(f"{self.scope.seen()}.function", code.string(name))
        return self.names.python(name)

    def _is_data(self, value: Node | None) -> bool:
        """Whether an assigned value is surely no function."""
        if not isinstance(value := value and unwrap(value), Call):
            return isinstance(value, Literal)
        name = value.function
        return name in ("~", "inla") or (
            name in FUNCTIONS and name not in _MAY_GIVE_FUNCTIONS and not self.scope.owner(name)
        )

    def _parameters(self, name: str) -> Sequence[str | None]:
        owner = self.scope.owner(name)
        values = owner.values.get(name, []) if owner and name not in owner.parameters else []
        return values[0].names if len(values) == 1 and isinstance(values[0], Call) and _is_function(values[0]) else ()

    def builtin(self, name: str, node: Call, *extra: str) -> str:
        """A call of one of R's functions. `extra` are further arguments, by keyword."""
        if name not in FUNCTIONS:
            shown = f"{name}()" if name[0].isalpha() or name[0] == "." else f"the operator {name}"
            raise Refusal(f"{shown} is not among the functions that can be translated")
        function, names = FUNCTIONS[name], implied_names(node)
        if not any(spelled(arg) == "..." for arg in node.args):
            try:
                function.check([*names, *(argument.partition("=")[0] for argument in extra)])
            except Error as error:
                raise Refusal(str(error).rstrip(".")) from None
        if name in RANDOM:
            self.notes.setdefault(pasting.OTHER_DRAWS, node)
        known = [name for name in names if name and function.formal(name)]
        may_be_empty = name in ("[", "[<-")
        return code.call(f"r.{EXPORTS[name]}", *self.arguments(node.args, names, known, may_be_empty), *extra)

    def arguments(
        self, args: Sequence[Node], names: Sequence[str | None], known: Sequence[str | None] = (), empty: bool = False
    ) -> list[str]:
        """`known` are the names of parameters, in which a dot may become an underscore."""
        values = ["..." if empty and isinstance(arg, Name) and not arg.name else self._argument(arg) for arg in args]
        keys = [_keyword(name) if name and name in known else name for name in names]
        last = max((at for at, name in enumerate(names) if not name or isinstance(name, Written)), default=-1)
        arguments = [
            code.call("r.Named", _tag(name), value) if name else value
            for name, value in zip(names[: last + 1], values, strict=False)
        ]
        named = [(str(key), value) for key, value in zip(keys[last + 1 :], values[last + 1 :], strict=True)]
        if all(code.is_identifier(key) and key != "__debug__" for key, _ in named):
            return arguments + [f"{key}={value}" for key, value in named]
        return [*arguments, code.call("**", *(f"{code.string(key)}: {value}" for key, value in named), brackets="{}")]

    def _argument(self, node: Node) -> str:
        return (
            "*dots"
            if isinstance(node, Name) and node.name == "..." and self.scope.owner("...")
            else self.expression(node)
        )

    def _sum(self, node: Call) -> str:
        (_, first), *others = summands(node)
        if sum(sign == "-" for sign, _ in others) > 50:
            raise Refusal("this sum is too long")
        added = [self.expression(first)]
        for sign, operand in others:
            if sign == "+":
                added.append(self.expression(operand))
            else:
                added = [code.call("r.subtract", _total(added), self.expression(operand))]
        return _total(added)

    def condition(self, node: Node) -> str:
        return code.call("r.holds", self.expression(node))

    def delayed(self, node: Node) -> str:
        before, self.in_lambda = self.in_lambda, True
        try:
            return f"lambda: {self.expression(node)}"
        finally:
            self.in_lambda = before

    def _special(self, node: Call) -> str | None:
        name, args = node.function, node.args
        if name == "-" and isinstance(args[0], Literal) and type(args[0].value) is float and args[0].value >= 0:
            return f"-{_literal(args[0])}"
        if name == "$":
            return code.call("r.field", self.expression(args[0]), code.string(field_name(node)))
        if name in ("&&", "||"):
            return code.call(
                "r.and_then" if name == "&&" else "r.or_else", self.expression(args[0]), self.delayed(args[1])
            )
        if name == "function":
            return self.function(node)
        if name == "if":
            otherwise = self.expression(args[2]) if len(args) == 3 else "None"
            return f"({self.expression(args[1])} if {self.condition(args[0])} else {otherwise})"
        if name == "{" and len(args) == 1:
            return self.expression(args[0])
        if name == "local" and node.names == (None,):
            return f"{self.function(as_function(args[0]))}()"
        if name == "replicate" and len(args) >= 2 and node.names[:2] in ((None, None), ("n", None), ("n", "expr")):
            repeated = as_function(args[1])
            return self.builtin(name, Call(node.span, name, (args[0], repeated, *args[2:]), node.names, node.depth))
        if name == "missing" and len(args) == 1 and _has_no_default(self.scope, parameter := spelled(args[0]) or ""):
            return f"({self.names.python(parameter)} is r.MISSING)"
        return self._statement_inside(node)

    def _statement_inside(self, node: Call) -> str | None:
        name = node.function
        if name in ("<-", "=") and (target := spelled(node.args[0])) and not self.in_lambda:
            return f"({self.target(target)} := {self.expression(node.args[1])})"
        if name not in (*STATEMENTS, *JUMPS, *ASSIGNMENTS):
            return None
        if any(is_call(inner, *ASSIGNMENTS, *JUMPS, "for") for inner in walk(node, skip=("function", "~"))):
            raise Refusal("an assignment, a loop or a jump stands inside an expression; give it a line of its own")
        return f"{self.function(as_function(node))}()"

    def target(self, name: str) -> str:
        if name in (*STATEMENTS, *JUMPS, "if", "function", "local", "replicate") and self.own_function(name):
            raise Refusal(f"{name} cannot be redefined")
        if name in ("(", "~", "&&", "||", "...", APPLY, *ASSIGNMENTS) or (name in FUNCTIONS and not name[0].isalpha()):
            raise Refusal(f"the operator {name} cannot be redefined")
        return self.names.python(name)


def field_name(node: Call) -> str:
    return spelled(node.args[1]) or written(node.args[1])


def as_function(body: Node) -> Call:
    return Call(body.span, "function", (body,), (None,), 1)


def _is_function(node: Node | None) -> bool:
    return node is not None and is_call(node, "function")


def _has_no_default(scope: Scope, name: str) -> bool:
    default = scope.parameters.get(name)
    return isinstance(default, Name) and not default.name and name != "..."


def _keyword(name: str) -> str:
    return key if code.is_identifier(key := spelling(name)) else f"{key}_"


def _tag(name: str) -> str:
    return code.call("r.Written", code.string(str(name))) if isinstance(name, Written) else code.string(name)


def _total(terms: list[str]) -> str:
    return terms[0] if len(terms) == 1 else code.call("r.add", *terms)


def _literal(node: Literal) -> str:
    if isinstance(node.value, str):
        return code.string(node.value)
    if not isinstance(node.value, float):
        return repr(node.value)
    if not math.isfinite(node.value):
        return "r.Inf" if node.value > 0 else "r.NA" if written(node) == "NA" else "r.NA_real_"
    return str(int(node.value)) if node.value.is_integer() and node.value < 1e15 else repr(node.value)
