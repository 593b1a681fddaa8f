"""An audit of X-CLIP on simulated clips, and its report. notebooks/3-static-biases.ipynb goes on to act on it."""

from pathlib import Path

import pandas as pd

import interp
from interp.methods.trove import STUDY
from interp.methods.trove.study import audit_findings
from interp.report.output import write_report

out = Path("results/xclip_audit")
model = interp.load("microsoft/xclip-base-patch32")
audited = interp.generate_actions(60, seed=1)

audit = interp.find_static_biases(model, audited)
print(write_report(out, audit_findings(audit), STUDY.report, {}, title="X-CLIP on a ball that bounces or rolls"))
print(audit.summary, audit.biases.round(3).to_string(), sep="\n")
print(pd.crosstab([audited.column("scenery"), audit.sequences["label"]], audit.sequences["prediction"]))
