"""Turns the PTX of a file of kernels into C for the stand-in, an instruction to a statement.

    ptx_to_c.py KERNELS.ptx KERNELS.fatbin KERNELS.c

The stand-in knows the module by the checksum of the fatbin, which is what airy gives the driver.
"""

import re
import sys
import zlib
from collections import ChainMap
from pathlib import Path

from ptx_instructions import TYPES, Instruction, bits_of, is_float

SPECIAL = re.compile(r"%(n?tid|n?ctaid)\.([xyz])")
VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local|param) (?:\.align (?P<align>\d+) )?\.(?P<kind>\w+) "
    r"(?:\.ptr )?(?:\.global )?(?:\.align \d+ )?"
    r"(?P<name>[\w$]+)(?:\[(?P<count>\d+)\])?(?: = (?P<values>.*))?"
)
FUNCTION = re.compile(
    r"(?:\.visible |\.weak )?\.(?P<sort>entry|func) (?:\((?P<result>[^)]*)\) )?(?P<name>\w+) ?"
    r"\((?P<parameters>[^)]*)\)[^;{]*(?P<end>[;{])"
)
STATEMENT = re.compile(r"[{}]|[\w$]+:|[^;]*;")


def bytes_of(variable):
    return int(variable["count"] or 1) * bits_of(variable["kind"]) // 8


def alignment_of(variable):
    return int(variable["align"] or bits_of(variable["kind"]) // 8)


def reinterpreted(value, held, wanted):
    if is_float(held) == is_float(wanted):
        return f"(({TYPES[wanted]}){value})"
    if is_float(held):
        return f"(({TYPES[wanted]})bits_of_{TYPES[held]}({value}))"
    return f"{TYPES[wanted]}_of_bits({value})"


class Scope:
    """The registers and variables in sight, each as its type and its value in C."""

    def __init__(self):
        self.names = ChainMap()

    def read(self, operand, kind):
        if operand in self.names:
            held, value = self.names[operand]
        elif special := SPECIAL.fullmatch(operand):
            held, value = "u32", f"ptx_item.{special[1]}[{'xyz'.index(special[2])}]"
        elif re.fullmatch(r"0[fd][0-9A-F]+", operand):
            held, value = "b64", f"0x{operand[2:]}u"
        else:
            held, value = "b64", f"{int(operand.rstrip('U'), 0) % 2**64}u"
        return reinterpreted(value, held, kind)

    def write(self, register, kind, value):
        held, name = self.names[register]
        return f"{name} = {reinterpreted(f'({TYPES[kind]})({value})', kind, held)};"

    def address(self, operand):
        return " + ".join(self.read(term, "u64") for term in operand.strip("[]").split("+"))


class Module:
    def __init__(self):
        self.scope = Scope()
        self.lines = ['#include "ptx.h"']
        self.kernels = []
        self.shared_bytes = 0

    def declare_registers(self, text):
        kind, listed = re.fullmatch(r"\.reg \.(\w+) (.*)", text).groups()
        names = []
        for word in listed.replace(",", " ").split():
            stem, _, count = word.rstrip(">").partition("<")
            names += [f"{stem}{number}" for number in range(int(count))] if count else [stem]
        self.scope.names |= {name: (kind, name.replace("%", "_")) for name in names}
        self.lines.append(f"{TYPES[kind]} {', '.join(names).replace('%', '_')};")

    def declare_variable(self, variable):
        name, align = variable["name"], alignment_of(variable)
        if variable["space"] == "shared":
            start = -(-self.shared_bytes // align) * align
            self.shared_bytes = start + bytes_of(variable)
            self.scope.names[name] = ("u32", str(start))
            return
        array = f"_Alignas({align}) {TYPES[variable['kind']]} {name}[{variable['count'] or 1}]"
        if variable["space"] in ("global", "const"):
            self.lines.append(f"static {array} = {variable['values'] or '{0}'};")
            self.scope.names[name] = ("u64", f"device_address({name})")
        else:
            self.lines.append(f"{array};")
            self.scope.names[name] = ("u64", f"(uintptr_t){name}")

    def add_block(self, block):
        """A run of instructions with one way in and out, which is counted at once."""
        if block:
            cost, moved = (sum(column) for column in list(zip(*block, strict=True))[1:])
            self.lines += [f"COUNT({cost}, {moved});", *(code for code, *_ in block)]
            block.clear()

    def translate_instruction(self, text):
        guard = re.match(r"@(!?)(\S+) ", text)
        instruction = Instruction(text[guard.end() :] if guard else text, self.scope)
        try:
            code = instruction.as_c()
        except (AttributeError, AssertionError, KeyError, ValueError):
            sys.exit(f"ptx_instructions.py does not know: {text}")
        if guard:
            code = f"if ({guard[1]}{self.scope.read(guard[2], 'pred')}) {{ {code} }}"
        return code, instruction.cost(), instruction.global_bytes()

    def translate_body(self, text, at):
        """From after the opening brace. Returns the place after the closing one."""
        block, outside = [], len(self.scope.names.maps) - 1
        while len(self.scope.names.maps) > outside:
            found = STATEMENT.match(text, at + (text[at] == " "))
            statement, at = found[0].rstrip("; "), found.end()
            if statement == "{":
                self.add_block(block)
                self.scope.names = self.scope.names.new_child()
                self.lines.append("{")
            elif statement == "}":
                self.add_block(block)
                self.scope.names = self.scope.names.parents
                self.lines.append("}")
            elif statement.endswith(":"):
                self.add_block(block)
                self.lines.append(f"{statement};")
            elif statement.startswith(".reg"):
                self.declare_registers(statement)
            elif variable := VARIABLE.fullmatch(statement):
                self.declare_variable(variable)
            elif not statement.startswith(".pragma"):
                block.append(self.translate_instruction(statement))
                if re.search(r"\b(bra|ret)\b", statement):
                    self.add_block(block)
        return at

    def translate_function(self, text, header):
        """Takes its result and its parameters as a list of pointers."""
        signature = f"static void {header['name']}_in_c(void *const *slots)"
        if header["end"] == ";":
            self.lines.append(f"{signature};")
            return header.end()
        declared = f"{header['result'] or ''},{header['parameters']}".split(",")
        slots = [VARIABLE.fullmatch(slot.strip()) for slot in declared if slot.strip()]
        self.lines.append(f"{signature} {{ bool carry;")
        self.scope.names = self.scope.names.new_child()
        for place, slot in enumerate(slots):
            self.lines.append(f"const uintptr_t {slot['name']} = (uintptr_t)slots[{place}];")
            self.scope.names[slot["name"]] = ("u64", slot["name"])
        shared_outside = self.shared_bytes
        end = self.translate_body(text, header.end())
        if header["sort"] == "entry":
            body = text[header.end() : end]
            sizes = ", ".join(str(bytes_of(slot)) for slot in slots)
            self.kernels.append(
                f'{{.name = "{header["name"]}", .run = {header["name"]}_in_c, '
                f".shared_bytes = {self.shared_bytes}, .has_barrier = {int('bar.' in body)}, "
                f".parameter_bytes = {{{sizes}}}}},"
            )
            self.shared_bytes = shared_outside
        return end

    def translate(self, ptx, fatbin):
        text = re.sub(r"//.*|^\.(version|target|address_size) .*", "", ptx, flags=re.MULTILINE)
        text, at = " ".join(text.split()), 0
        while at < len(text):
            at += text[at] == " "
            if header := FUNCTION.match(text, at):
                at = self.translate_function(text, header)
            else:
                end = text.index(";", at)
                self.declare_variable(VARIABLE.search(text[at:end]))
                at = end + 1
        self.lines += ["static ptx_kernel kernels[] = {", *self.kernels, "{0}};"]
        self.lines.append(f"ANNOUNCE({zlib.crc32(fatbin)}u, kernels)\n")
        return "\n".join(self.lines)


if __name__ == "__main__":
    ptx, fatbin, output = map(Path, sys.argv[1:])
    output.write_text(Module().translate(ptx.read_text(), fatbin.read_bytes()))
