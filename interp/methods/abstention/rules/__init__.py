"""A judge made of rules, for English.

`verdicts` is the way in. `questions` and `choices` read what is asked, `declining` decides whether a response abstains,
`claims` finds what it commits to, and `matching` and `wording` compare that with the true answer. `prose`, `numbers`
and `phrases` hold what they all know of English. Text is called *plain* once it has been through `prose.plain`.
`spans` finds the words by which a response is correct.
"""

from interp.methods.abstention.rules.spans import answer_span

__all__ = ["answer_span"]
