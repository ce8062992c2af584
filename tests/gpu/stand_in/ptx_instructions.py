"""What each PTX instruction does, as C, and what it counts for. ptx.h has the C side.

The meanings are those of NVIDIA's "Parallel Thread Execution ISA". An instruction that is missing
here fails the build by name.
"""

import re

TYPES = {"pred": "bool", "f32": "float", "f64": "double"} | {
    f"{kind}{bits}": f"{'int' if kind == 's' else 'uint'}{bits}_t"
    for kind in "sub"
    for bits in (8, 16, 32, 64)
}
SPACES = ("global", "const", "shared", "local", "param")

# Operands are {0}, {1} and {2}, and {bits} is their width. Integers wrap, by -fwrapv.
INTEGER = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "div": "{1} ? {0} / {1} : -1",
    "rem": "{1} ? {0} % {1} : -1",
    "neg": "-{0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
}
PREDICATE = INTEGER | {"not": "!{0}"}
BIT_COUNTS = {
    "popc": "__builtin_popcountll({0})",
    "clz": "{0} ? __builtin_clzll({0}) - (64 - {bits}) : {bits}",
}
FLOAT = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "rcp": "1 / {0}",
    "rsqrt": "1 / sqrt({0})",
    "copysign": "copysign({1}, {0})",
    "abs": "fabs({0})",
    "fma": "fma({0}, {1}, {2})",
    "min": "fmin({0}, {1})",
    "max": "fmax({0}, {1})",
    "sqrt": "sqrt({0})",
    "sin": "sin({0})",
    "cos": "cos({0})",
    "ex2": "exp2({0})",
    "lg2": "log2({0})",
}
ORDERED = {
    "eq": "{0} == {1}",
    "ne": "({0} < {1} || {0} > {1})",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
}
COMPARISONS = (
    ORDERED
    | {f"{name}u": f"isunordered({{0}}, {{1}}) || {test}" for name, test in ORDERED.items()}
    | {"nan": "isunordered({0}, {1})", "num": "!isunordered({0}, {1})"}
)
ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
ATOMICS = INTEGER | {"exch": "{1}", "cas": "{0} == {1} ? {2} : {0}"}

# In a card's own instructions. Any other counts 1.
MOVES = ("mov", "cvta")
COST_OF_64_BITS = {"add": 2, "sub": 2, "mul": 4, "mad": 4, "div": 70, "rem": 70}
COST_OF_32_BITS = {"div": 18, "rem": 18}


def bits_of(kind):
    return 1 if kind == "pred" else int(kind[1:])


def is_float(kind):
    return kind[0] == "f"


def widened(kind):
    return f"{kind[0]}{2 * bits_of(kind)}"


def elements(operand):
    return [element.strip() for element in operand.strip("{}").split(",")]


class Instruction:
    """`scope` reads, writes and addresses operands, as ptx_to_c.py's Scope does."""

    def __init__(self, text, scope):
        opcode, _, rest = text.partition(" ")
        self.name, *self.modifiers = opcode.split(".")
        self.kinds = [word for word in self.modifiers if word in TYPES]
        self.kind = self.kinds[-1] if self.kinds else None
        self.space = next((word for word in self.modifiers if word in SPACES), "generic")
        self.operands = re.findall(r"\{.*?\}|\(.*?\)|\[.*?\]|[^,\s]+", rest)
        self.lanes = next((int(word[1]) for word in self.modifiers if word in ("v2", "v4")), 1)
        self.scope = scope

    def cost(self):
        if self.name in MOVES or self.space == "param":
            return 0
        if self.kind in ("s64", "u64"):
            return COST_OF_64_BITS.get(self.name, 1)
        return COST_OF_32_BITS.get(self.name, 1) if self.kind in ("s32", "u32") else 1

    def global_bytes(self):
        moves = self.name in ("ld", "st", "atom", "red") and self.space in ("global", "generic")
        return self.lanes * bits_of(self.kind) // 8 if moves else 0

    def as_c(self):
        if {"rz", "rm", "rp"} & set(self.modifiers):
            return self.with_directed_rounding()
        if "cc" in self.modifiers or self.name in ("addc", "subc", "madc"):
            return self.with_carry()
        if self.kind and is_float(self.kind) and self.name in FLOAT:
            return self.give(FLOAT[self.name].format(*self.sources()))
        if self.name in INTEGER:
            table = PREDICATE if self.kind == "pred" else INTEGER
            return self.give(table[self.name].format(*self.sources()))
        if self.name in BIT_COUNTS:
            return self.give(
                BIT_COUNTS[self.name].format(*self.sources(), bits=bits_of(self.kind)), "u32"
            )
        return getattr(self, f"do_{self.name}")()

    def source(self, place, kind=None):
        return self.scope.read(self.operands[place], kind or self.kind)

    def sources(self, kind=None):
        return [self.source(place, kind) for place in range(1, len(self.operands))]

    def give(self, value, kind=None):
        return self.scope.write(self.operands[0], kind or self.kind, value)

    def pointer(self, place):
        address = self.scope.address(self.operands[place])
        size = self.lanes * bits_of(self.kind) // 8
        return f"{TYPES[self.kind]} *at = in_{self.space}({address}, {size});"

    def with_directed_rounding(self):
        mode = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
        word = next(word for word in self.modifiers if word in mode)
        held = [f"x{place}" for place in range(len(self.operands) - 1)]
        kind = self.kinds[0]
        formula = "{0}" if self.name == "cvt" else FLOAT[self.name]
        # Volatile, so that the arithmetic stays between the two changes of mode.
        copies = "".join(
            f"volatile {TYPES[self.kind]} {name} = {value}; "
            for name, value in zip(held, self.sources(), strict=True)
        )
        return (
            f"{{ {copies}fesetround({mode[word]}); "
            f"volatile {TYPES[kind]} rounded = {formula.format(*held)}; "
            f"fesetround(FE_TONEAREST); {self.give('rounded', kind)} }}"
        )

    def product(self):
        wide = "__int128" if self.kind[0] == "s" else "unsigned __int128"
        whole = f"(({wide}){self.source(1)} * {self.source(2)})"
        return f"({whole} >> {bits_of(self.kind)})" if "hi" in self.modifiers else whole

    def with_carry(self):
        unsigned = f"u{bits_of(self.kind)}"
        terms = self.sources(unsigned)
        if self.name.startswith("mad"):
            terms[:2] = [f"({TYPES[unsigned]}){self.product()}"]
        if self.name.endswith("c"):
            terms.append("carry")
        sign = " - " if self.name.startswith("sub") else " + "
        keep = f"carry = sum >> {bits_of(self.kind)} != 0;" if "cc" in self.modifiers else ""
        return f"{{ __int128 sum = (__int128){sign.join(terms)}; {self.give('sum')} {keep} }}"

    def do_mul(self):
        return self.give(self.product(), widened(self.kind) if "wide" in self.modifiers else None)

    def do_mad(self):
        kind = widened(self.kind) if "wide" in self.modifiers else self.kind
        return self.give(f"{self.product()} + {self.source(3, kind)}", kind)

    def do_shl(self):
        count = self.source(2, "u32")
        return self.give(f"{count} < {bits_of(self.kind)} ? {self.source(1)} << {count} : 0")

    def do_shr(self):
        value, count, bits = self.source(1), self.source(2, "u32"), bits_of(self.kind)
        return self.give(f"{count} < {bits} ? {value} >> {count} : {value} >> {bits - 1} >> 1")

    def do_shf(self):
        low, high, count = self.sources()
        count = f"({count} & 31)" if "wrap" in self.modifiers else f"({count} < 32 ? {count} : 32)"
        pair = f"((uint64_t){high} << 32 | {low})"
        leftwards = "l" in self.modifiers
        return self.give(f"{pair} << {count} >> 32" if leftwards else f"{pair} >> {count}")

    def do_bfi(self):
        field, base, start, length = *self.sources()[:2], *self.sources("u8")[2:]
        return self.give(f"insert_bits({field}, {base}, {start}, {length})")

    def do_bfe(self):
        value, start, length = self.source(1), *self.sources("u8")[1:]
        return self.give(f"extract_bits({value}, {start}, {length}, {int(self.kind[0] == 's')})")

    def do_brev(self):
        return self.give(f"reverse_bits({self.source(1)}, {bits_of(self.kind)})")

    def do_prmt(self):
        assert self.modifiers == ["b32"]
        return self.give("permute_bytes({}, {}, {})".format(*self.sources()))

    def do_setp(self):
        assert len(self.operands) == 3
        return self.give(COMPARISONS[self.modifiers[0]].format(*self.sources()), "pred")

    def do_selp(self):
        return self.give(f"{self.source(3, 'pred')} ? {self.source(1)} : {self.source(2)}")

    def do_mov(self):
        target, given = self.operands
        if "{" not in target + given:
            return self.give(self.source(1))
        parts = elements(target if "{" in target else given)
        bits = bits_of(self.kind) // len(parts)
        if "{" in target:
            return " ".join(
                self.scope.write(part, f"b{bits}", f"{self.source(1)} >> {place * bits}")
                for place, part in enumerate(parts)
                if part != "_"
            )
        return self.give(
            " | ".join(
                f"(uint64_t){self.scope.read(part, f'b{bits}')} << {place * bits}"
                for place, part in enumerate(parts)
            )
        )

    def do_cvt(self):
        kind, value = self.kinds[0], self.source(1)
        for word in ROUNDINGS.keys() & self.modifiers:
            value = f"{ROUNDINGS[word]}({value})"
        if "sat" in self.modifiers:
            assert is_float(kind)
            value = f"fmin(fmax({value}, 0), 1)"
        if is_float(self.kind) and not is_float(kind):
            limit = TYPES[kind].removesuffix("_t").upper()
            least = f"{limit}_MIN" if kind[0] == "s" else "0"
            value = f"SATURATED({TYPES[kind]}, {value}, {least}, {limit}_MAX)"
        return self.give(value, kind)

    def do_cvta(self):
        if self.space != "shared":
            return self.give(self.source(1))
        sign = "-" if "to" in self.modifiers else "+"
        return self.give(f"{self.source(1)} {sign} (uintptr_t)ptx_shared")

    def do_ld(self):
        loads = " ".join(
            self.scope.write(part, self.kind, f"at[{lane}]")
            for lane, part in enumerate(elements(self.operands[0]))
            if part != "_"
        )
        return f"{{ {self.pointer(1)} {loads} }}"

    def do_st(self):
        stores = " ".join(
            f"at[{lane}] = {self.scope.read(part, self.kind)};"
            for lane, part in enumerate(elements(self.operands[1]))
        )
        return f"{{ {self.pointer(0)} {stores} }}"

    def do_atom(self):
        """Items never run at once, so plain arithmetic is atomic."""
        operation = next(word for word in self.modifiers if word in ATOMICS)
        given = [self.source(place) for place in range(2, len(self.operands))]
        updated = ATOMICS[operation].format("old", *given)
        old = f"{TYPES[self.kind]} old = *at;"
        return f"{{ {self.pointer(1)} {old} *at = {updated}; {self.give('old')} }}"

    def do_bar(self):
        assert self.modifiers == ["sync"]
        return "ptx_barrier(__LINE__);"

    def do_membar(self):
        return ";"

    def do_bra(self):
        return f"goto {self.operands[0]};"

    def do_ret(self):
        return "return;"

    def do_call(self):
        name = next(operand for operand in self.operands if operand[0] != "(")
        slots = [
            slot
            for operand in self.operands
            if operand[0] == "("
            for slot in re.findall(r"\w+", operand)
        ]
        return f"{name}_in_c((void *[]){{{', '.join(slots)}}});"
