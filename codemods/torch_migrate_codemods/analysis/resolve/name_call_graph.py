"""An approximate call graph from names alone. It proposes candidates, which the points-to analysis confirms.

The searches for a function's callers and a container's additions run on this graph. It does not change while points-to
sets grow, so each search is made once.
"""

from typing import Final

from torch_migrate_codemods.analysis.ir.terms import Op, Scope, Term
from torch_migrate_codemods.analysis.resolve.argument_binding import ArgumentBinding, Callee
from torch_migrate_codemods.analysis.resolve.flow import ADDERS, EXTENDERS, Flow, Key, Reach, Use
from torch_migrate_codemods.analysis.resolve.names import Names
from torch_migrate_codemods.analysis.store import query
from torch_migrate_codemods.torch_model.names import COMMON_METHODS, MODULE_METHODS, SEQUENTIAL
from torch_migrate_codemods.torch_model.rows import words

CALLED_THROUGH_INSTANCE: Final = ("forward", "__call__")
WRAPPERS: Final = {"copy.copy", "copy.deepcopy", "torch.nn.DataParallel", "torch.nn.DistributedDataParallel"}
MODULE_CONTAINERS: Final = frozenset({"torch.nn.ModuleDict", "torch.nn.ModuleList", SEQUENTIAL})
_MAX_NAMESAKES: Final = 12
_MAX_CONTAINER_STEPS: Final = 400
_COMMON_METHODS: Final = (
    COMMON_METHODS
    | MODULE_METHODS
    | {name for kind in (list, dict, str, set) for name in dir(kind) if name != "update"}
    | words("close load_state_dict parameters read state_dict step write zero_grad")
)


class NameCallGraph(ArgumentBinding):
    def __init__(self, names: Names) -> None:
        self.names, self.files, self.store = names, names.files, names.store
        self._flow = self.store.register(Flow(self))
        self._instance_flow = self.store.register(Flow(self, self._still_held))

    @query
    def methods_named(self, name: str) -> list[Scope]:
        lowered = self.files.lowered_with(name)
        return [scope for file in lowered for scope in file.scopes if scope.name == name and scope.owner]

    @query
    def attributes_named(self, name: str) -> list[Term]:
        return [term for term in self.files.named(name) if term.op is Op.ATTR]

    @query
    def stores_named(self, name: str) -> list[Term]:
        return [term for term in self.files.named(name) if term.op is Op.SET_ATTR]

    def namesakes(self, call: Term) -> list[Scope]:
        """The project's methods that a method call could mean, going by a name that is not a library's."""
        found = [] if call.method is None or call.method in _COMMON_METHODS else self.methods_named(call.method)
        return found if len(found) <= _MAX_NAMESAKES else []

    def inherited(self, cls: Scope, name: str, skip: int = 0) -> list[Scope]:
        line = self.names.lineage(cls)[skip:]
        nearest = next((c.bindings[name] for c in line if isinstance(c, Scope) and name in c.bindings), [])
        return [function for bind in nearest for function in self.names.meanings(bind) if isinstance(function, Scope)]

    @query
    def family(self, cls: Scope) -> list[Scope]:
        """A class and its descendants."""
        family, searched = [cls], set()
        for member in family:
            for path in self.files.mentioning(member.name):
                if path not in searched:
                    searched.add(path)
                    family += [heir for heir in self._heirs_in(path).get(cls, []) if heir is not cls]
        return family

    @query
    def _heirs_in(self, path: str) -> dict[Scope | str, list[Scope]]:
        """The classes of a file, by each of their ancestors."""
        heirs: dict[Scope | str, list[Scope]] = {}
        for scope in self.files.lowered(path).scopes:
            for ancestor in self.names.lineage(scope) if scope.bases else []:
                heirs.setdefault(ancestor, []).append(scope)
        return heirs

    @query
    def overrides(self, cls: Scope, name: str) -> list[Scope]:
        return [f for heir in self.family(cls)[1:] if name in heir.bindings for f in self.inherited(heir, name)]

    # The `Links` that a data-flow walk follows

    @query
    def callees(self, call: Term) -> list[Callee]:
        meanings = self.names.meanings(call.args[0])
        scopes = sorted([meaning for meaning in meanings if isinstance(meaning, Scope)], key=repr)
        found = [(scope, False) for scope in scopes if not scope.is_class]
        found += [(f, True) for scope in scopes if scope.is_class for f in self.inherited(scope, "__init__")]
        if meanings or call.method is None:
            return found
        if cls := call.receiver.class_of_self:
            return [(f, True) for f in self.inherited(cls, call.method) + self.overrides(cls, call.method)]
        if call.receiver.op is Op.CALL and call.receiver.args[0].label == "super" and call.scope.owner:
            return [(f, True) for f in self.inherited(call.scope.owner, call.method, skip=1)]
        return [(f, True) for f in self.namesakes(call)]

    @query
    def targets(self, call: Term) -> list[Scope]:
        return [function for function, _ in self.callees(call)]

    @query
    def callers(self, function: Scope) -> list[Term]:
        if function.owner:
            reads = self.attributes_named(function.name)
        else:
            reads = self._spellings(function.definition) if function.definition else []
        return [read.call for read in reads if read.call and function in self.targets(read.call)]

    def _spellings(self, definition: Term) -> list[Term]:
        """The expressions that name a function, by assignment and import alone."""
        found = [definition]
        for term in found:
            linked = [user for user in term.users if user.op in (Op.BIND, Op.NAME, Op.MERGE, Op.LOOP)]
            found += [t for t in linked + (self.readers(term) if term.op is Op.BIND else []) if t not in found]
        return found

    @query
    def readers(self, store: Term) -> list[Term]:
        if store.op is not Op.SET_ATTR:
            return self.names.readers(store)
        return self._reads_on(store.args[0].class_of_self, store.label)

    @query
    def _reads_on(self, owner: Scope | None, name: str) -> list[Term]:
        reads = [(read, read.args[0].class_of_self) for read in self.attributes_named(name)]
        return [read for read, cls in reads if not (owner and cls) or self.names.related(owner, cls)]

    def containers(self, term: Term) -> list[Term]:
        return []

    # The walks

    @query
    def additions(self, made: Term) -> list[tuple[Key, Term]]:
        """What is put into a container after it is made. The key `*` marks another container's items."""
        reach = self._flow.follow([made], limit=_MAX_CONTAINER_STEPS)
        found: list[tuple[Key, Term]] = [(None, made.scope.file.unseen)] if reach.is_over_budget else []
        for use in reach.uses:
            user = use.user
            if use.nesting:
                continue
            if user.op is Op.SET_ITEM and user.args[0] is use.operand:
                found.append((user.key, user.args[2]))
            elif use.is_receiver and len(user.args) > 1 and (user.method in ADDERS or user.method == "add_module"):
                found.append((None, user.args[-1]))
            elif use.is_receiver and user.method in EXTENDERS:
                for index, key in enumerate(user.label):
                    found.append(("*" if key is None else None if key == "**" else key, user.args[index + 1]))
        return list(dict.fromkeys(found))

    @query
    def uses_of(self, function: Scope) -> list[Use]:
        """The calls that may call a function, or take it as an argument."""
        named, instances = self._walks_to_calls(function)
        uses = [use for reach in named for use in reach.uses]
        uses += [use for reach in instances for use in reach.uses if use.is_callee]
        return [use for use in uses if use.user.op is Op.CALL and not use.is_receiver and not use.nesting]

    def has_uses_past_budget(self, function: Scope) -> bool:
        named, instances = self._walks_to_calls(function)
        return any(reach.is_over_budget for reach in named + instances)

    def _walks_to_calls(self, function: Scope) -> tuple[list[Reach], list[Reach]]:
        """The walks from what names a function, and from the instances whose call runs it."""
        owner, name = function.owner, function.name
        if not owner:
            return [self._reach_of_function(function)], []
        named = [self._reach_of_methods(name), *([self._reach_of_classes(owner)] if name == "__init__" else [])]
        return named, [self._reach_of_instances(owner)] if name in CALLED_THROUGH_INSTANCE else []

    @query
    def _reach_of_function(self, function: Scope) -> Reach:
        return self._flow.follow(filter(None, [function.definition]))

    @query
    def _reach_of_methods(self, name: str) -> Reach:
        return self._flow.follow(self.attributes_named(name))

    @query
    def _reach_of_classes(self, cls: Scope) -> Reach:
        definitions = [member.definition for member in self.family(cls) if member.definition]
        return self._flow.follow(definitions)

    @query
    def _reach_of_instances(self, cls: Scope) -> Reach:
        starts = [use.user for use in self._reach_of_classes(cls).uses if use.is_callee]
        starts += [s.this for member in self.family(cls) for s in member.file.scopes if s.owner is member and s.this]
        return self._instance_flow.follow(starts)

    def _still_held(self, use: Use) -> list[Term]:
        """Where a module can be found after a use. A container of modules stands for each of them."""
        user = use.user
        if user.op is Op.SET_ITEM:
            return self._assignments(user.owner) if user.stored is use.operand else []
        if user.op is not Op.CALL:
            return [user] if use.is_owner and (user.op is Op.INDEX or user.op is Op.ITEM) else []
        if use.is_receiver:
            return [user] if user.method in MODULE_METHODS else []
        if user.method in ADDERS or user.method in EXTENDERS or user.method == "add_module":
            return self._assignments(user.receiver)
        name = self.names.qualified(user.args[0])
        return [user] if name in WRAPPERS or name in MODULE_CONTAINERS or name == "collections.OrderedDict" else []

    def _assignments(self, read: Term) -> list[Term]:
        if read.op is Op.ATTR:
            return [store for store in self.stores_named(read.label) if store.scope.owner is read.scope.owner]
        return read.scope.home_of(read.name).bindings.get(read.name, [])
