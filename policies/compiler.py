"""Compiles the stock rules, alone or with the operator's.

`python -m kraal.policies.compiler` rebuilds the stock program after its Rego has changed.
"""

from __future__ import annotations

import tarfile

from kraal.policies.opa import run_opa, scratch_folder
from kraal.policies.program import ENTRYPOINT, STOCK, Program, digest, pack
from kraal.runtime.errors import PolicyError


def stock_modules() -> dict[str, str]:
    paths = sorted(p for p in STOCK.glob("*.rego") if not p.name.endswith("_test.rego"))
    return {f"kraal-stock/{path.name}": path.read_text("utf-8") for path in paths}


def to_wasm(modules: dict[str, str], entrypoint: str = ENTRYPOINT) -> bytes:
    with scratch_folder(modules) as folder:
        done = run_opa(folder, "build", "-t", "wasm", "-e", entrypoint, "-o", "out.tar.gz", ".")
        if done.returncode:
            raise PolicyError(f"The Rego does not compile: {done.stdout}{done.stderr}".strip())
        with tarfile.open(folder / "out.tar.gz") as bundle:
            wasm = bundle.extractfile("/policy.wasm")
            assert wasm
            return wasm.read()


def compile_stock() -> Program:
    modules = stock_modules()
    return Program(digest({}), modules, pack(to_wasm(modules)))


if __name__ == "__main__":
    (STOCK / "compiled.json").resolve().write_text(compile_stock().dumps(), "utf-8")
