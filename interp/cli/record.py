"""`interp record`."""

from typing import Annotated

from typer import Option

from interp.cli import options as o
from interp.cli.reading import Input


def record(
    manifest: o.Manifest,
    model: o.ModelName,
    regime: Annotated[
        list[str] | None, Option(help="A regime, or a prompt with {question}.  [default: standard]")
    ] = None,
    component: Annotated[str, Option(help="residual, attention, mlp, heads or head:K.")] = "residual",
    tokens: Annotated[str | None, Option(help="The token group to pool, such as question or frame:0.")] = None,
    tower: Annotated[str | None, Option(help="language or vision.  [default: the model's own]")] = None,
    shard: o.Shard = None,
    *,
    table: Input,
    loading: o.Loading,
    sharing: o.Workers,
) -> None:
    """Run the model on every clip that the cache lacks, and store every layer. Damaged shards are replaced.

    Example: interp record clips/manifest.csv --model HuggingFaceTB/SmolVLM2-500M-Video-Instruct
    """
    from interp.compute.record import Recording
    from interp.compute.site_choice import choose_any_site

    with sharing.started():
        clips, _ = table.read(manifest, loading, "record", shard)
        own = o.own_share(clips, shard or "0/1")
        loaded = loading.load(model)
        if own:
            site = choose_any_site(loaded, own, None, component, tokens, tower)
            regimes = regime or ["standard"]
            for at, name in enumerate(regimes):
                Recording(loaded, own, loading.cache, regime=name, site=site, alongside=regimes[at:]).complete()
    held = f"read at {site}" if own and site not in loaded.sites else f"with {loaded.identity.layers} layers"
    print(f"{len(own or ())} clips are in the cache, each {held}")
