import collections
import contextlib
import functools
import gc
import os
import signal
import statistics

# Before NumPy loads. Tests run in several processes, whose thread pools would fight for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import jaxtyping
import matplotlib
import pytest
from hypothesis import settings


def jaxtyped_if_shaped(typechecker, jaxtyped=jaxtyping.jaxtyped):
    """Check only what has an array's shape in its annotations, and is not nested in a function.

    Checking the rest would take a quarter of the tests' time. mypy checks those types, though no shapes.
    """

    def decorate(thing):
        shaped = "jaxtyping." in repr(thing.__annotations__) and "<locals>" not in thing.__qualname__
        return jaxtyped(thing, typechecker=typechecker) if shaped else thing

    return decorate


jaxtyping.jaxtyped = jaxtyped_if_shaped  # The hook puts this on every function and class of the package.
jaxtyping.install_import_hook("interp", "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))")
gc.set_threshold(100_000)  # At the default of 700, collecting garbage takes a seventh of the time.
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and some tests send it.
matplotlib.use("Agg")
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

QUICK_FAMILIES = {"smolvlm", "qwen3_vl", "llama"}


def pytest_addoption(parser):
    parser.addoption("--device", help="Run tests/devices on this kind of device, such as cuda, mps or sim.")


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "test_operations.py" and not config.getoption("--device"):
        return True  # `test_simulated.py` runs it in a process of its own.
    return None


def is_slow_family(name):
    if not isinstance(name, str):
        return False
    from tiny_families import BUILDERS, QWEN3_5_RELATIVES  # Late, so that tests with no model run without torch.

    return name in {*BUILDERS, *QWEN3_5_RELATIVES} - QUICK_FAMILIES


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    """Of a test's cases for each generative family, only a few are quick. The slowest files go first."""
    slow = collections.defaultdict(list)
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if item.get_closest_marker("downloads") or is_slow_family(given.get("family", given.get("case"))):
            item.add_marker("slow")
        slow[item.path].append(bool(item.get_closest_marker("slow")))
    # Otherwise one process ends on a long file while the other waits.
    items.sort(key=lambda item: (-statistics.fmean(slow[item.path]), item.path))


def pytest_collection_finish():
    gc.freeze()  # The libraries are loaded by now, and no later collection need look through them.


def pytest_sessionfinish():
    gc.unfreeze()  # Or compiled libraries report leaks at exit.


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INTERP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def tiny_siglip(request, monkeypatch):
    """So that neither an audit nor a probe's rivals download anything."""

    def load(name, cache):
        import interp

        return interp.load(request.getfixturevalue("contrastive_folders")["Siglip"], frames=1, cache=cache)

    monkeypatch.setattr("interp.methods.trove.explaining._loaded_namer", load)
    monkeypatch.setattr("interp.methods.probing.rivals.contrastive_model", functools.partial(load, ""))


@pytest.fixture(autouse=True)
def outlined_pdf_fonts(request, monkeypatch):
    """Embedding a font takes as long as all the rest of a figure, so only marked tests do it."""
    if not request.node.get_closest_marker("embeds_fonts"):
        monkeypatch.setattr("interp.report.figures.pdf_font_type", lambda _: 3)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from tiny_models import save_smolvlm

    return save_smolvlm(tmp_path_factory.mktemp("smolvlm"))


@pytest.fixture(scope="session")
def family_folder(tmp_path_factory):
    from tiny_families import save_family

    return functools.cache(lambda name: save_family(tmp_path_factory.mktemp(name), name))


@pytest.fixture
def model(tiny_folder):
    import interp

    return interp.load(tiny_folder, frames=3, device="cpu", batch_size=4)


@pytest.fixture
def manifest(tmp_path):
    from samples import write_study

    return write_study(tmp_path / "study")


@pytest.fixture
def clips(manifest):
    import interp

    return interp.read_manifest(manifest)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: (exit code, standard output, standard error)."""
    from interp.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def contrastive_folders(tmp_path_factory):
    from tiny_models import save_contrastive

    return {name: save_contrastive(tmp_path_factory.mktemp(name), name) for name in ("XCLIP", "CLIP", "Siglip")}


@pytest.fixture
def class_folders(tmp_path):
    from samples import noise_video

    from interp.media.video import write_lossless

    for number in range(12):
        write_lossless(
            tmp_path / "actions" / ("high_jump", "run")[number % 2] / f"{number}.mp4", noise_video(number), 2
        )
    return tmp_path / "actions"


@pytest.fixture(scope="session")
def biased_folders(tmp_path_factory, contrastive_folders):
    from tiny_models import save_biased

    return {name: save_biased(contrastive_folders[name], tmp_path_factory.mktemp(name)) for name in ("CLIP", "Siglip")}


@pytest.fixture
def tinted_folders(tmp_path):
    """32 clips, on which the `biased_folders` take the red high jumps for runs."""
    import numpy as np

    from interp.media.video import write_lossless

    for number, (label, channel) in enumerate([*[("high_jump", 0), ("high_jump", 1)] * 12, *[("run", 2)] * 8]):
        video = np.random.default_rng(number).integers(0, 20, (2, 16, 16, 3), np.uint8)
        video[..., channel] += 200
        write_lossless(tmp_path / "tinted" / label / f"{number}.mp4", video, 2)
    return tmp_path / "tinted"


@pytest.fixture
def undrawn(monkeypatch):
    """Reports get empty pictures. Drawing is most of a small study's time."""
    monkeypatch.setattr("interp.report.output.figure_files", lambda _, own, __: {f"{p.name}.png": b"" for p in own})


@pytest.fixture
def loading_forbidden(monkeypatch):
    """A context in which this process may load no weights, processor or tokenizer."""

    @contextlib.contextmanager
    def forbidden():
        with monkeypatch.context() as patch:
            patch.setattr("interp.models.sources.checkpoints.Checkpoint.open", lambda *_, **__: pytest.fail("loaded"))
            yield

    return forbidden


@pytest.fixture
def decodings(monkeypatch):
    """For each video file, how many frames each pass over it has decoded."""
    from interp.media import seeking, video, windows

    passes = {}

    def counted(container, stream, index, jumps):
        own = passes.setdefault(index.path, [])
        own.append(0)
        for each in seeking.numbered_frames(container, stream, index, jumps):
            own[-1] += 1
            yield each

    for module in (video, windows):
        monkeypatch.setattr(module, "numbered_frames", counted)
    return passes


@pytest.fixture
def says_red(monkeypatch):
    """Tracing takes the model to reply "red" to every control. Random weights would get them all wrong."""
    from interp.core.model import Completion

    replies = "interp.methods.tracing.measures.completions"
    monkeypatch.setattr(replies, lambda _, clips, *__: [Completion("red", "stop")] * len(clips))
