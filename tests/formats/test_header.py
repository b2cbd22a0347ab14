import shutil
import subprocess
from pathlib import Path

import pytest

from tunekit.formats.header import format_header
from tunekit.records import Config, Entry, Status, Trial, Winner
from tunekit.testing.tables import sample_subject, sample_trial

ODD = 'é"\\ */ ??/ $rows\n7'
PROGRAM = r"""
#include <stdio.h>
#include "tuned.h"
static void show(const tunekit_entry *e) {
    if (e) printf("%zu %zu %zu %d %s|", e->local_size[0], e->local_size[1], e->local_size[2], e->padded, e->defines);
    else printf("miss|");
}
int main(void) {
    size_t size[2] = {64, 32};
    show(tunekit_lookup("k", "Mali-G76", 2, size, NULL));
    show(tunekit_lookup("k", "Mali-G76", 2, size, "n=64"));
    show(tunekit_lookup("k", "Mali-G76", 1, size, NULL));
    show(tunekit_lookup("k", "Mali-G77", 2, size, NULL));
    show(tunekit_lookup_label("label_z"));
    show(tunekit_lookup_label("zz"));
    for (size_t n = 100; n < 120; n++) printf("%zu ", tunekit_lookup("many", "Mali-G76", 1, &n, NULL)->local_size[0]);
    printf("|%s", tunekit_lookup_label(tunekit_entries[0].label)->label);
    return 0;
}
"""


@pytest.mark.parametrize("command", [["cc", "-std=c99"], ["c++", "-std=c++11", "-xc++"]], ids=["c", "c++"])
def test_the_header_compiles_and_finds_winners(tmp_path: Path, command: list[str]) -> None:
    if not shutil.which(command[0]):
        pytest.skip("no compiler")
    entries = [
        Entry(sample_subject("z", kernel="k"), Winner(sample_trial(8, TILE=4, FAST=True), padded=True)),
        Entry(sample_subject("b", kernel="k", sizes={"n": 1}), Winner(Trial(Config(), Status.ok))),
        Entry(sample_subject("unfinished", kernel="k")),
        Entry(sample_subject("odd", kernel="a", label=ODD), Winner(sample_trial(1))),
        *(
            Entry(sample_subject(str(n), kernel="many", global_size=(n,)), Winner(sample_trial(n)))
            for n in range(119, 99, -1)
        ),
    ]
    (tmp_path / "tuned.h").write_text(format_header(entries))
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run([*command, "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c", "-omain"], cwd=tmp_path, check=True)
    tiled, many = "8 1 1 1 #define TILE 4\n#define FAST 1\n", "".join(f"{n} " for n in range(100, 120))
    printed = subprocess.check_output(tmp_path / "main", encoding="utf-8").split("|")
    assert printed == ["0 0 0 0 ", tiled, "miss", "miss", tiled, "miss", many, ODD]
