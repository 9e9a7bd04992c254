"""The QUE poster's three kinds of data, from what Python and scikit-learn ship.

A source takes a generator and a number of outlier directions, and gives rows and which are odd.
"""

import ast
import re
import sysconfig
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from benchmarks.synthetic import poster

Source = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]

SHARE = 0.1
MODEL = "Xenova/all-MiniLM-L6-v2"
# Standard library code whose docstrings each keep to one subject, and hold enough sentences.
SUBJECTS = [
    "_pydecimal.py",
    "turtle.py",
    "logging",
    "email",
    "asyncio",
    "tkinter",
    "http",
    "multiprocessing",
    "unittest",
    "urllib",
    "tarfile.py",
    "ipaddress.py",
]
TEXT_OUTLIERS, TEXT_NORMAL = 100, 900
PATCH = 12


def synthetic(spread: float) -> Source:
    return lambda rng, directions: poster(rng, 3_000, 128, directions, 2 * SHARE, spread)


def text() -> Source:
    """Sentences of Python's language reference, among which some are about other subjects."""
    embed = _embedder()
    reference = embed(_sentences("\n\n".join(topics.values())))
    others = [embed(_sentences(_docstrings(name))[:TEXT_OUTLIERS]) for name in SUBJECTS]

    def draw(rng: np.random.Generator, directions: int) -> tuple[np.ndarray, np.ndarray]:
        normal, clean = np.split(rng.permutation(reference), [TEXT_NORMAL])
        subjects = rng.choice(len(others), directions, replace=False)
        odd = np.vstack(
            [rng.permutation(others[i])[: TEXT_OUTLIERS // directions] for i in subjects]
        )
        rows = np.vstack([odd, normal])
        return _whitened(rows, clean), np.arange(len(rows)) < len(odd)

    return draw


def images() -> Source:
    """Colour patches of two photographs. Each group of outliers has one pixel stuck at a colour."""
    from sklearn.datasets import load_sample_images

    photographs = np.stack(load_sample_images().images).astype(np.float32) / 255
    count, height, width, _ = photographs.shape
    patches = (
        photographs[:, : height // PATCH * PATCH, : width // PATCH * PATCH]
        .reshape(count, height // PATCH, PATCH, width // PATCH, PATCH, 3)
        .swapaxes(2, 3)
        .reshape(-1, PATCH * PATCH, 3)
    )

    def draw(rng: np.random.Generator, directions: int) -> tuple[np.ndarray, np.ndarray]:
        rows, clean = np.array_split(rng.permutation(patches), 2)
        odd = np.arange(int(SHARE * len(rows)))
        pixels = rng.choice(PATCH * PATCH, directions, replace=False)
        rows[odd, pixels[odd % directions]] = rng.random((directions, 3))[odd % directions]
        flat = _whitened(rows.reshape(len(rows), -1), clean.reshape(len(clean), -1))
        return flat, np.arange(len(rows)) < len(odd)

    return draw


def _whitened(rows: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """QUE needs normal rows of even variance. Every method is given the same whitened rows."""
    from sklearn.covariance import LedoitWolf

    values, vectors = np.linalg.eigh(LedoitWolf(store_precision=False).fit(clean).covariance_)
    return ((rows - clean.mean(axis=0)) @ (vectors / np.sqrt(values))).astype(np.float32)


def _docstrings(name: str) -> str:
    path = Path(sysconfig.get_path("stdlib"), name)
    files = [path] if path.is_file() else sorted(path.glob("*.py"))
    return "\n\n".join(
        ast.get_docstring(node) or ""
        for file in files
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
    )


def _sentences(prose: str) -> list[str]:
    """The distinct sentences of 6 to 40 words. Code, headings and tables rarely look like one."""
    pieces = (" ".join(piece.split()) for piece in re.split(r"\n\n|(?<=\.)\s+", prose))
    return list(dict.fromkeys(p for p in pieces if re.fullmatch(r"[A-Z]\S*( \S+){5,39}\.", p)))


def _embedder() -> Callable[[list[str]], np.ndarray]:
    """The model's own recipe: the mean over tokens, scaled to length 1."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)

    def embed_one(sentence: str) -> np.ndarray:
        ids = np.array([tokenizer.encode(sentence, padding=None).ids])
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    return lambda sentences: np.array([embed_one(sentence) for sentence in sentences])
