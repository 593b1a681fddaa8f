from interp.core.identity import ModelIdentity
from interp.report.findings import Findings
from interp.report.output import render_page


def test_the_page_says_how_the_model_was_loaded():
    model = ModelIdentity("ours", "abc", 3, 8, "float32", frames=32, fps=2.0, system_prompt=True)
    findings = Findings(study="probe", title="Probes", model=model, settings={}, tables={})
    page = render_page("Probes", [findings], [], {}, [], "{}")
    assert "ours, 2 fps, system prompt · weights abc · float32 · at most 32 frames" in page
