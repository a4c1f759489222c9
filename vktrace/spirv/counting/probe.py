"""Adds the counting to a kernel.

Each invocation counts in private variables. When it ends, its subgroup combines them, and each
lane takes one word of the result to the slot.
"""

from collections import defaultdict

from vktrace.spirv.counting.memory import POINTER, Binding
from vktrace.spirv.counting.plan import ISSUED_LOW_BITS, Placed, Plan
from vktrace.spirv.counting.ranges import Bytes, Product, Texel, WholeArray
from vktrace.spirv.editor import Editor
from vktrace.spirv.grammar import Capability, Glsl, Op, Scope, Storage
from vktrace.spirv.module import Instruction, Words
from vktrace.spirv.probe import WORD_BYTES, load_built_in, read_slot

_GROUP_WORDS = 8  # the narrowest subgroups in common use take these in one turn
_MOST_WORD = (1 << 32) - 1
_MOST_SUMMED = _MOST_WORD // 128  # no subgroup has more lanes
_SUBGROUP = f"u32:{Scope.Subgroup:d}"
_REDUCE, _EXCLUSIVE_SCAN = 0, 2


def add_counting(editor: Editor, plan: Plan, load_address: str) -> list[int]:
    """Adds the function %wrapper, and returns the private variables that it needs."""
    editor.require(Op.Capability, Capability.GroupNonUniformArithmetic)
    editor.require(Op.Capability, Capability.GroupNonUniformBallot)
    names = editor.names
    names["u32x4"] = editor.type(Op.TypeVector, names["u32"], 4)
    counting = _Counting(editor, plan)
    for region in plan.regions:
        for placed in region.placed:
            counting.widen_range(placed)
        if not region.per_element:
            counting.add_issued(region.blocks[0].ending_at, len(region.steps))
    for label, block in plan.counted.items():
        counting.add_run(block.ending_at, plan.counter_words[label])

    names["eight_words_type"] = editor.type(
        Op.TypeFunction, names["void"], names["u64"], names["u32x4"], names["u32x4"]
    )
    names["wide_type"] = editor.type(Op.TypeFunction, names["void"], names["u64"], names["u64"])
    editor.assemble(_wrapper(plan, load_address))
    editor.assemble(_combine_group("add", "IAdd") + _combine_group("raise", "UMax"))
    if any(binding.kind == POINTER for binding in plan.axis_words):
        editor.assemble(_RAISE_WIDE)
    return counting.variables


class _Counting:
    """Inserts instructions in the kernel's own functions. Word N's variable is called %wordN."""

    def __init__(self, editor: Editor, plan: Plan) -> None:
        self._editor, self._plan, self._code = editor, plan, plan.code
        self._at = 0
        self.variables: list[int] = []
        self._declare(plan.issued_word, 64, 0)
        for word in plan.counter_words.values():
            self._declare(word, 32, 0)
        for binding, words in plan.axis_words.items():
            for word in words:
                self._declare(word, _bits(binding), (1 << _bits(binding)) - 1)
                self._declare(word + 1, _bits(binding), 0)

    def add_run(self, at: int, word: int) -> None:
        self._at = at
        self._update(word, 32, Op.IAdd, self._editor.constant(32, 1))

    def add_issued(self, at: int, instructions: int) -> None:
        """The first of the lanes that run a block together counts it for them all.

        A ballot finds that lane, since Mesa 22 gets an election wrong inside a divergent loop.
        """
        self._at, editor, names = at, self._editor, self._editor.names
        scope = editor.constant(32, Scope.Subgroup)
        lanes = self._emit(Op.GroupNonUniformBallot, names["u32x4"], scope, names["true"])
        rank = self._emit(
            Op.GroupNonUniformBallotBitCount, names["u32"], scope, _EXCLUSIVE_SCAN, lanes
        )
        is_first = self._emit(Op.IEqual, names["bool"], rank, editor.constant(32, 0))
        choices = editor.constant(64, instructions), editor.constant(64, 0)
        amount = self._emit(Op.Select, editor.unsigned(64), is_first, *choices)
        self._update(self._plan.issued_word, 64, Op.IAdd, amount)

    def widen_range(self, placed: Placed) -> None:
        if not placed.extent:
            return
        self._at, binding = placed.step.at, placed.access.binding
        glsl, bits = self._editor.names["glsl"], _bits(binding)
        for word, (start, end) in zip(
            self._plan.axis_words[binding], self._bounds(placed), strict=False
        ):
            self._update(word, bits, Op.ExtInst, glsl, Glsl.UMin, start)
            self._update(word + 1, bits, Op.ExtInst, glsl, Glsl.UMax, end)

    def _bounds(self, placed: Placed) -> list[tuple[int, int]]:
        """The start and the end on each axis."""
        extent, u32, u64 = placed.extent, self._editor.unsigned(32), self._editor.unsigned(64)
        if isinstance(extent, Texel):
            one = self._editor.constant(32, 1)
            starts = map(self._as_word, self._coordinates(extent))
            return [(start, self._emit(Op.IAdd, u32, start, one)) for start in starts]
        if isinstance(extent, WholeArray):
            length = self._emit(Op.ArrayLength, u32, extent.variable, extent.member)
            array_bytes = self._emit(Op.IMul, u32, length, self._editor.constant(32, extent.stride))
            end = self._emit(Op.IAdd, u32, array_bytes, self._editor.constant(32, extent.offset))
            return [(self._sum(extent.start), end)]
        assert isinstance(extent, Bytes)
        length = self._sum(extent.length)
        if placed.access.binding.kind == POINTER:
            start = self._emit(Op.ConvertPtrToU, u64, placed.access.target)
            return [(start, self._emit(Op.IAdd, u64, start, self._emit(Op.UConvert, u64, length)))]
        start = self._sum(extent.start)
        return [(start, self._emit(Op.IAdd, u32, start, length))]

    def _coordinates(self, texel: Texel) -> list[tuple[int, int]]:
        """Each as a value and its type."""
        type_id = self._code.type_id(texel.coordinate)
        if texel.axes == 1:
            return [(texel.coordinate, type_id)]
        scalar = self._code.types[type_id].operands[0]
        return [
            (self._emit(Op.CompositeExtract, scalar, texel.coordinate, axis), scalar)
            for axis in range(texel.axes)
        ]

    def _as_word(self, integer: tuple[int, int]) -> int:
        value, type_id = integer
        u32 = self._editor.unsigned(32)
        if type_id == u32:
            return value
        is_word = self._code.types[type_id].operands[0] == 32
        return self._emit(Op.Bitcast if is_word else Op.UConvert, u32, value)

    def _sum(self, products: list[Product]) -> int:
        code, editor, u32 = self._code, self._editor, self._editor.unsigned(32)
        factors: dict[Words, int] = defaultdict(int, {(): 0})
        for factor, values in products:
            for value in values:
                factor *= 1 if (known := code.literal(value)) is None else known
            factors[tuple(value for value in values if code.literal(value) is None)] += factor
        total = 0
        for values, factor in factors.items():
            term = editor.constant(32, factor & _MOST_WORD)
            for value in values:
                term = self._emit(Op.IMul, u32, term, self._as_word((value, code.type_id(value))))
            total = self._emit(Op.IAdd, u32, total, term) if total else term
        return total

    def _declare(self, word: int, bits: int, first_value: int) -> None:
        editor, variable = self._editor, self._editor.names[f"word{word}"]
        pointer = editor.type(Op.TypePointer, Storage.Private, editor.unsigned(bits))
        initialiser = editor.constant(bits, first_value)
        editor.declare(Op.Variable, pointer, variable, Storage.Private, initialiser)
        self.variables.append(variable)

    def _update(self, word: int, bits: int, op: Op, *operands: int) -> None:
        """The variable's value is the operation's last operand."""
        variable, type_id = self._editor.names[f"word{word}"], self._editor.unsigned(bits)
        new = self._emit(op, type_id, *operands, self._emit(Op.Load, type_id, variable))
        self._editor.insert(self._at, Instruction(Op.Store, (variable, new)))

    def _emit(self, op: Op, type_id: int, *operands: int) -> int:
        result = self._editor.new_id()
        self._editor.insert(self._at, Instruction(op, (type_id, result, *operands)))
        return result


def _bits(binding: Binding) -> int:
    return 64 if binding.kind == POINTER else 32


def _wrapper(plan: Plan, load_address: str) -> str:
    """The tag of its address is the power of two that gives the number of rows."""
    loads, wide_calls = [], []
    maxima = [f"u32:{plan.maxima}", "%subgroup_size"]
    for binding, words in plan.axis_words.items():
        kind = f"%u{_bits(binding)}"
        for start in words:
            loads += [
                f"%lowest{start} = Load {kind} %word{start}",
                f"%value{start} = Not {kind} %lowest{start}",
                f"%value{start + 1} = Load {kind} %word{start + 1}",
            ]
            for word in (start, start + 1):
                if binding.kind == POINTER:
                    wide_calls.append(_call("raise64", word, f"%value{word}"))
                else:
                    maxima.append(f"%value{word}")
    loads += (f"%value{word} = Load %u32 %word{word}" for word in plan.counter_words.values())
    sums = ["%issued_low", "%issued_high", *(f"%value{w}" for w in plan.counter_words.values())]
    calls = [
        *_group_calls("raise", 0, maxima),
        *wide_calls,
        *_group_calls("add", plan.issued_word, sums),
    ]
    load_and_combine = "\n".join(loads + calls)
    return f"""
        %wrapper = Function %void 0 %void_function
        %begin = Label
        %nothing = FunctionCall %void %main
        {read_slot(load_address)}
        SelectionMerge %done 0
        BranchConditional %has_slot %end %done

        %end = Label
        {load_built_in("subgroup_size", "%u32")}
        {load_built_in("group", "%u32x3")}
        %group_x = CompositeExtract %u32 %group 0
        %group_y = CompositeExtract %u32 %group 1
        %group_z = CompositeExtract %u32 %group 2
        %turn_xy = IAdd %u32 %group_x %group_y
        %turn = IAdd %u32 %turn_xy %group_z
        %row_number = BitFieldUExtract %u32 %turn u32:0 %slot_tag
        %row_bytes = IMul %u32 %row_number u32:{plan.row_words * WORD_BYTES}
        %row_offset = UConvert %u64 %row_bytes
        %row = IAdd %u64 %slot %row_offset

        %issued = Load %u64 %word{plan.issued_word}
        %issued_word = UConvert %u32 %issued
        %issued_low = BitwiseAnd %u32 %issued_word u32:{(1 << ISSUED_LOW_BITS) - 1}
        %issued_rest = ShiftRightLogical %u64 %issued u32:{ISSUED_LOW_BITS}
        %issued_high = UConvert %u32 %issued_rest
        {load_and_combine}
        Branch %done
        %done = Label
        Return
        FunctionEnd
    """


def _group_calls(function: str, first_word: int, values: list[str]) -> list[str]:
    """A value of zero is never written, and so may pad the last group."""
    calls = []
    for done in range(0, len(values), _GROUP_WORDS):
        word = first_word + done
        group = (values[done : done + _GROUP_WORDS] + ["u32:0"] * _GROUP_WORDS)[:_GROUP_WORDS]
        calls += [
            f"%front{word} = CompositeConstruct %u32x4 {' '.join(group[:4])}",
            f"%back{word} = CompositeConstruct %u32x4 {' '.join(group[4:])}",
            _call(function, word, f"%front{word} %back{word}"),
        ]
    return calls


def _call(function: str, word: int, arguments: str) -> str:
    return f"""
        %address{word} = IAdd %u64 %row u64:{word * WORD_BYTES}
        %call{word} = FunctionCall %void %{function} %address{word} {arguments}
    """


def _combine_group(name: str, operation: str) -> str:
    """A function that combines eight values of each lane into as many neighbouring words.

    The lanes that are here share the words out. If a sum could overflow, each takes all its own.
    """
    most = _MOST_SUMMED if operation == "IAdd" else _MOST_WORD
    return f"""
        %@ = Function %void 0 %eight_words_type
        %@_address = FunctionParameter %u64
        %@_front = FunctionParameter %u32x4
        %@_back = FunctionParameter %u32x4
        %@_begin = Label
        %@_both = BitwiseOr %u32x4 %@_front %@_back
        %@_x = CompositeExtract %u32 %@_both 0
        %@_y = CompositeExtract %u32 %@_both 1
        %@_z = CompositeExtract %u32 %@_both 2
        %@_w = CompositeExtract %u32 %@_both 3
        %@_xy = BitwiseOr %u32 %@_x %@_y
        %@_zw = BitwiseOr %u32 %@_z %@_w
        %@_bits = BitwiseOr %u32 %@_xy %@_zw
        %@_top = GroupNonUniformUMax %u32 {_SUBGROUP} {_REDUCE} %@_bits
        %@_any = INotEqual %bool %@_top u32:0
        SelectionMerge %@_done 0
        BranchConditional %@_any %@_combine %@_done

        %@_combine = Label
        %@_alone = UGreaterThan %bool %@_top u32:{most}
        %@_all_front = GroupNonUniform{operation} %u32x4 {_SUBGROUP} {_REDUCE} %@_front
        %@_all_back = GroupNonUniform{operation} %u32x4 {_SUBGROUP} {_REDUCE} %@_back
        %@_lanes = GroupNonUniformBallot %u32x4 {_SUBGROUP} %true
        %@_count = GroupNonUniformBallotBitCount %u32 {_SUBGROUP} {_REDUCE} %@_lanes
        %@_rank = GroupNonUniformBallotBitCount %u32 {_SUBGROUP} {_EXCLUSIVE_SCAN} %@_lanes
        %@_first = Select %u32 %@_alone u32:0 %@_rank
        %@_stride = Select %u32 %@_alone u32:1 %@_count
        %@_has_turn = ULessThan %bool %@_first u32:{_GROUP_WORDS}
        SelectionMerge %@_combined 0
        BranchConditional %@_has_turn %@_turn %@_combined

        %@_turn = Label
        %@_index = Phi %u32 %@_first %@_combine %@_next %@_continue
        LoopMerge %@_turned %@_continue 0
        Branch %@_pick
        %@_pick = Label
        %@_in_front = ULessThan %bool %@_index u32:4
        %@_component = BitwiseAnd %u32 %@_index u32:3
        %@_own_a = VectorExtractDynamic %u32 %@_front %@_component
        %@_own_b = VectorExtractDynamic %u32 %@_back %@_component
        %@_all_a = VectorExtractDynamic %u32 %@_all_front %@_component
        %@_all_b = VectorExtractDynamic %u32 %@_all_back %@_component
        %@_own = Select %u32 %@_in_front %@_own_a %@_own_b
        %@_all = Select %u32 %@_in_front %@_all_a %@_all_b
        %@_value = Select %u32 %@_alone %@_own %@_all
        %@_matters = INotEqual %bool %@_value u32:0
        SelectionMerge %@_written 0
        BranchConditional %@_matters %@_write %@_written
        %@_write = Label
        %@_bytes = IMul %u32 %@_index u32:{WORD_BYTES}
        %@_offset = UConvert %u64 %@_bytes
        %@_word = IAdd %u64 %@_address %@_offset
        %@_pointer = ConvertUToPtr %device_u64 %@_word
        %@_wide = UConvert %u64 %@_value
        %@_old = Atomic{operation} %u64 %@_pointer %scope u32:0 %@_wide
        Branch %@_written
        %@_written = Label
        Branch %@_continue
        %@_continue = Label
        %@_next = IAdd %u32 %@_index %@_stride
        %@_again = ULessThan %bool %@_next u32:{_GROUP_WORDS}
        BranchConditional %@_again %@_turn %@_turned
        %@_turned = Label
        Branch %@_combined
        %@_combined = Label
        Branch %@_done
        %@_done = Label
        Return
        FunctionEnd
    """.replace("@", name)


# Subgroup operations on 64 bits need a feature, so this finds the greatest half by half.
_RAISE_WIDE = f"""
    %@ = Function %void 0 %wide_type
    %@_address = FunctionParameter %u64
    %@_value = FunctionParameter %u64
    %@_begin = Label
    %@_halves = Bitcast %u32x2 %@_value
    %@_low = CompositeExtract %u32 %@_halves 0
    %@_high = CompositeExtract %u32 %@_halves 1
    %@_top_high = GroupNonUniformUMax %u32 {_SUBGROUP} {_REDUCE} %@_high
    %@_competes = IEqual %bool %@_high %@_top_high
    %@_offer = Select %u32 %@_competes %@_low u32:0
    %@_top_low = GroupNonUniformUMax %u32 {_SUBGROUP} {_REDUCE} %@_offer
    %@_lanes = GroupNonUniformBallot %u32x4 {_SUBGROUP} %true
    %@_rank = GroupNonUniformBallotBitCount %u32 {_SUBGROUP} {_EXCLUSIVE_SCAN} %@_lanes
    %@_is_first = IEqual %bool %@_rank u32:0
    SelectionMerge %@_done 0
    BranchConditional %@_is_first %@_write %@_done
    %@_write = Label
    %@_top_halves = CompositeConstruct %u32x2 %@_top_low %@_top_high
    %@_top = Bitcast %u64 %@_top_halves
    %@_pointer = ConvertUToPtr %device_u64 %@_address
    %@_old = AtomicUMax %u64 %@_pointer %scope u32:0 %@_top
    Branch %@_done
    %@_done = Label
    Return
    FunctionEnd
""".replace("@", "raise64")
