"""Builds the C++ and TypeScript clients with their test programs: `python tests/clients/builds.py` does both."""

import fcntl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
CPP, TYPESCRIPT = ROOT / "build/clients", ROOT / "clients/typescript"


def build_cpp() -> None:
    with _alone("cpp"):
        if not (CPP / "Makefile").exists():
            _run("cmake", "-S", "tests/clients", "-B", CPP, "-G", "Unix Makefiles", "-DCMAKE_BUILD_TYPE=Release")
        _run("cmake", "--build", CPP)


def build_typescript() -> None:
    with _alone("typescript"):
        if _is_stale(TYPESCRIPT / "node_modules/.package-lock.json", [TYPESCRIPT / "package-lock.json"]):
            _run("npm", "ci", "--prefix", TYPESCRIPT, "--no-audit", "--no-fund")
        patterns = "*.json", "*.yaml", "src/*.ts", "examples/*.ts", "test/*.ts", "../../proto/agentd/v1/*.proto"
        built = TYPESCRIPT / "dist/built"
        if _is_stale(built, [source for pattern in patterns for source in TYPESCRIPT.glob(pattern)]):
            _run("npm", "run", "build", "--prefix", TYPESCRIPT)
            built.touch()


@contextmanager
def _alone(name: str) -> Iterator[None]:
    """Several test workers may ask for one build."""
    CPP.mkdir(parents=True, exist_ok=True)
    with (CPP / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_stale(product: Path, sources: list[Path]) -> bool:
    return not product.exists() or any(source.stat().st_mtime > product.stat().st_mtime for source in sources)


def _run(*command: str | Path) -> None:
    subprocess.run(command, cwd=ROOT, check=True)


if __name__ == "__main__":
    build_typescript()
    build_cpp()
