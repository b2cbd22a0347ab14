"""Generates kernels that are awkward to rewrite. They have no race, and no result that depends on the compiler.

Each work-item owns a few elements of `out`, `sums` and `alias`. Integers are mixed so that order matters, and floats
are only ever halved and added, which rounds alike whether or not it is contracted.
"""

import random
import re

SLOTS = 3
"""Elements of each output for one work-item."""
INPUT_LENGTH = 64

PRELUDE = """
#define MIX(a, b) ((a) * 31u + (uint)(b))
#define INPUT(i) in[(uint)(i) % LENGTH]
typedef struct { uint count; float weights[2]; } Pair;
size_t along(uint axis);
size_t row(void) { return get_global_id(1) - get_global_offset(1); }
uint place() { return along(0) + get_global_size(0) * (row() + get_global_size(1) * along(2)); }
void bump(uint *value, uint by) { for (int i = 0; i < 2; i++) *value = MIX(*value, by); }
void put(global uint *to, uint slot, uint value) { to[place() * SLOTS + slot] ^= value; }
kernel void other(global uint *out) { out[place()] = place() + 1; }
"""
HEADING = """
kernel void k(global uint *out, global float *sums, global const uint *in, global uint *alias, constant uint *table,
              read_only image2d_t image, Pair pair, int width, const int radius, uint seed, short shift) {
"""
SHARING = "if (!get_local_id(0) && !get_local_id(1) && !get_local_id(2)) *shared = seed; barrier(CLK_LOCAL_MEM_FENCE);"
ENDING = "size_t along(uint axis) { return get_global_id(axis) - get_global_offset(axis); }\n"

PLACES = (
    "place()",
    "x + get_global_size(0) * (y + get_global_size(1) * z)",
    "(z * get_global_size(1) + row()) * get_global_size(0) + x",
)
UNIFORM = (
    "width",
    "radius",
    "seed",
    "shift",
    "3",
    "get_global_size(0)",
    "get_work_dim()",
    "sizeof(shift)",
    "pair.count",
)
VARYING = ("x", "y", "z", "me", "row()", "get_global_id(0)", "get_global_id(seed % 3)", "get_global_size(me % 3)")
TESTS = ("x < width", "x > 0 && x < width - 1", "y >= 1", "x == 0", "(x + y) % 3 == 0", "radius > 1", "seed & 1")
LOOPS = (
    "int @ = 0; @ < radius + 2; @++",
    "int @ = -radius; @ <= radius; ++@",
    "uint @ = 0; @ < radius; @ += 2",
    "int @ = radius; @ > 0; @--",
    "int @ = 0; @ < x % 3; @++",
    "int @ = max(0, radius - x); @ < min(2 * radius + 1, width - x + radius); @++",
    "int @ = y < 1 ? 1 : 0; @ < 3; ++@",
    "int @ = max(x - radius, 0); @ <= min(x + radius, width - 1); @++",
    "size_t @ = y; @ < y + 3; @ += 2",
    "uint @ = x < 2; @ < min(width - x + 9, 3); @++",
    "int @ = 0, twice_@ = x; @ < 2; @++, twice_@ += 2",
    "spare = x < 1; spare < 3; spare++",
)
INVENTED = (
    *(f"{buffer}_{role}" for buffer in ("out", "sums", "alias") for role in ("new", "new2", "value", "aligned")),
    *("out_new_0", "sums_new_x0y0", "a_0", "a_x0y0", "me_1", "id_x", "id_y", "copy_x", "copy_y", "trip"),
    *("unused_width", "k_item", "k_together", "k_interior", "k_primes", "place_at", "along_at", "pick_axis"),
)
"""Names that the rewrites would like for themselves."""


def source(seed, *, changes_structure=True):
    chance = random.Random(seed)
    text = _Writer(chance).program()
    text = text if changes_structure else text.replace("&pair.count", "&b").replace("pair.count +=", "b +=")
    variables = ("b", "f", "v", "me", "spare", "cells", "radius", "seed")
    names = dict(zip(variables, chance.sample(INVENTED, len(variables)), strict=True)) if seed % 2 else {}
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


class _Writer:
    def __init__(self, chance):
        self.chance, self.pick = chance, chance.choice
        self.counters, self.names = [], 0
        self.jumps, self.stores = chance.random() < 0.5, chance.random() < 0.5
        self.oddity = self.pick(["", "", "", "", "", "goto", "table", "pragma", "typedef", "groups", "atomic"])

    def program(self):
        first = {
            "pragma": "#pragma OPENCL FP_CONTRACT OFF\n",
            "table": "constant uint primes[] = {2, 3, 5, 7};\n",
            "typedef": "typedef uint word; word extra = seed;\n",
            "groups": "local uint shared[1];\n",
        }
        last = {
            "goto": "done:;",
            "table": "a += primes[b % 4];",
            "typedef": "a += extra;",
            "groups": "a += *shared + get_local_id(0) + get_local_size(0) * get_group_id(0);",
            "atomic": "atomic_add(&out[me * SLOTS], b);",
        }
        body = [
            first.get(self.oddity, ""),
            "const sampler_t sampler = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;",
            "int x = get_global_id(0) - get_global_offset(0), y = get_global_id(1) - get_global_offset(1), spare = 0;",
            f"const int z = {self.pick(['along(2)', 'get_global_id(2) - get_global_offset(2)'])};",
            f"const uint me = {self.pick(PLACES)};",
            "uint a = 1, b = seed, cells[2] = {1, 2}; float f = 0.3f; uint2 v = (uint2)(1, 2);",
            SHARING * (self.oddity == "groups"),
            self.pick(["", "if (x >= width) return;", "if (x < 1 || y > 4) { out[me * SLOTS] = 9; return; }"]),
            *(self.statement(0) for _ in range(self.chance.randint(2, 6))),
            last.get(self.oddity, ""),
            "out[me * SLOTS + 2] = MIX(MIX(a, b), v.x + v.y + cells[0] + cells[1] + spare + pair.count + seed);",
            "sums[me * SLOTS + 2] += f;",
        ]
        return PRELUDE + HEADING + "\n".join(body) + "\n}\n" + ENDING

    def value(self, depth=0):
        kind = self.chance.randrange(10 if depth < 2 else 5)
        if kind < 5:
            return self.pick([UNIFORM, VARYING, ("a", "b", "v.y"), *[self.counters or UNIFORM] * 2][kind])
        inner, other = self.value(depth + 1), self.value(depth + 1)
        return self.pick(
            [
                f"INPUT({inner})",
                f"MIX((uint)({inner}), {other})",
                f"table[(uint)({inner}) % 4]",
                f"cells[({inner}) & 1]",
                f"as_uint(read_imagef(image, sampler, (int2)(x, ({inner}) & 3)).x)",
                f"({self.test()} ? (uint)({inner}) : (uint)({other}))",
            ]
        )

    def test(self):
        inside = [f"x + (int){counter} >= 1 && x + (int){counter} < width" for counter in self.counters]
        return self.pick([*TESTS, *inside * 3, "a % 3 == 0", "in[me % LENGTH] & 1"])

    def statement(self, depth):
        kind = self.chance.random() if depth < 3 else 1
        if kind < 0.3:
            return self.loop(depth)
        if kind < 0.45:
            return f"if ({self.test()}) {self.block(depth)}" + self.pick(["", f" else {self.block(depth)}"])
        if kind < 0.5:
            shadows = f"uint a = old + 1, b = {self.pick(VARYING)};"
            return f"{{ uint old = a; {{ {shadows} {self.statement(depth + 1)} v.x += a + b; }} }}"
        if kind < 0.53:
            jump = self.jump() if self.jumps else ""
            return f"switch ((uint)({self.value()}) % 3) {{ case 0: a++; break; case 1: {jump} default: b += 2; }}"
        if kind < 0.63 and self.jumps:
            return self.jump()
        return self.store() if self.stores and self.chance.random() < 0.4 else self.assignment()

    def block(self, depth):
        return "{ " + "\n".join(self.statement(depth + 1) for _ in range(self.chance.randint(1, 3))) + " }"

    def loop(self, depth):
        self.names += 1
        counter, heading = f"i{self.names % 3 if not self.counters else self.names + 3}", self.pick(LOOPS)
        if "spare" in heading:
            if "spare" in self.counters:
                return self.assignment()
            counter = "spare"
        self.counters.append(counter)
        body = self.block(depth)
        self.counters.pop()
        form = self.chance.randrange(12) if counter != "spare" else 3
        if form == 0:
            return f"{{ int {counter} = {self.pick(['radius', 'x % 3'])}; while ({counter}-- > 0) {body} }}"
        if form == 1:
            return f"{{ int {counter} = 0; do {body} while (++{counter} < 2); }}"
        return "\n#pragma unroll 2\n" * (form == 2) + f"for ({heading.replace('@', counter)}) {body}"

    def jump(self):
        jumps = ["return", *["break", "continue"] * 2 * bool(self.counters), *["goto done"] * (self.oddity == "goto")]
        return f"if ({self.test()}) {self.pick(['{ %s; }', '%s;', '{ a += 5; %s; }']) % self.pick(jumps)}"

    def assignment(self):
        value = self.value()
        usual = [f"a = MIX(a, {value});", f"b ^= a + {value};", f"f = f * 0.5f + (({value}) & 255);"]
        rare = [
            f"v.{self.pick('xy')} += {value};",
            f"v = v.yx * 3u + (uint)({value});",
            f"cells[({self.value()}) & 1] += {value};",
            f"bump(&{self.pick(['a', 'seed', 'pair.count', 'cells[1]'])}, {value});",
            f"v += (uint2)((uint)({value}));",
            f"seed += {value};",
            f"pair.count += {value};",
            f"{{ uint *p = {self.test()} ? &a : &b, q = {value}; *p += q; }}",
            f"a += out[me * SLOTS + {self.pick('01')}];",
            "b += alias[me * SLOTS];",
        ]
        return self.pick(self.pick([usual, usual, rare]))

    def store(self):
        slot, value = self.pick("001"), self.value()
        return self.pick(
            [
                f"out[me * SLOTS + {slot}] += {value};",
                f"out[me*SLOTS + {slot}] = MIX(out[me * SLOTS + {slot}], {value});",
                f"sums[me * SLOTS + {slot}] += 0.5f * (({value}) & 255);",
                f"alias[me * SLOTS] ^= {value};",
                f"put(alias, {slot}, {value});",
                f"if ({self.test()}) out[me * SLOTS] *= 3;",
            ]
        )
