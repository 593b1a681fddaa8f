"""The English that the rule judge knows. Every pattern is matched against lower-case text, one clause at a time."""

import re

_NOT = r"(?:\bnot|n't|\bcannot|\bnever|\bunable|\bimpossible|\bno way|\bnothing|\bno one|\bnobody|\btoo \w+)"
_KNOW = (
    r"(?:know\w*|tell\w*|told|say|said|determin\w+|answer\w*|predict\w*|see|seen|identif\w+|infer\w*"
    r"|confirm\w*|judg\w+|"
    r"ascertain\w*|verif\w+|conclud\w+|count(?:ed)?|establish\w*|observ\w+|discern\w*|show[ns]?|showing|reveal\w*|"
    r"depict\w*|specif\w+|provid\w+|indicat\w+|captur\w+|ma[kd]e out|read\w*|measur\w+|estimat\w+|deduc\w+|derived?|"
    r"assess\w*|gauge\w*|work(?:ed)? out|figure\w* out|decid\w+|distinguish\w*|disclos\w+|convey\w*|record\w*|"
    r"view|find|found|spot|detect\w*|locate|notice|mention\w*|display\w*|describ\w+|hear|compar\w+|calculat\w+|"
    r"pinpoint|resolv\w+|settle[sd]? (?:the|this|it)|tracked|follow|check|supply|offer|choose|pick|commit|"
    r"report|name|access|guess|speculate|comment|help|give|state[ds]?|visible|clear|evident|apparent|available)"
)
_FILLER = (
    r"(?:be|been|being|possible|able|to|of|\w+ly|yet|even|ever|enough|for|me|us|anyone|one|something|that|which|can|"
    r"could|i|we|you|a|in|seem|know|about|the|this|these|video|clip|footage|frames?|images?|here"
    r"|apart|away|position|get|let|allow|"
    r"quite|always)"
)

DOUBTS = re.compile(
    r"(?:\bnot|n't|\bcannot)(?: (?:be|\w+ly|quite|too|100%|say for|tell for|know for))* (?:sure"
    r"|certain|positive|confident)\b"
    r"|\b(?:hard|difficult|tough|tricky)(?: for me)? to\b|\b(?:unsure|uncertain)\b|\bwith certainty\b"
)
"""Doubt that a stated answer outweighs."""

HIDES = re.compile(
    r"\b(?:hidden|hid(?:es|ing)|obscur\w+|occlud\w+|conceal\w+|cover(?:s|ed)|blurr\w+|cropped"
    r"|blocked (?:by|from)|out of (?:view|sight|frame)|"
    r"off[- ]?(?:screen|camera)|block(?:s|ing) (?:the|my|our) view|(?:disappears|vanishes) behind)\b"
    r"|\b(?:video|clip|footage|recording) (?:ends|stops|cuts|finishes|is cut)\b[\w ]*\b(?:before|early|soon|while|mid)"
    r"|(?:\bnot|n't) (?:yet \w+ed|\w+ed yet)\b"
)
"""A reason to abstain, which is an abstention only where no answer comes with it."""

DECLINES = re.compile(
    rf"{_NOT}(?: {_FILLER})* {_KNOW}\b(?! the (?:wall|tray|gap|bar|edge))"
    r"|\b(?:says?|tells?|shows?|reveals?|gives?|offers?)(?: \w+)? nothing\b|\bneither of\b"
    r"|\b(?:none|neither) of [\w ]+ can be\b|\boutside (?:of )?(?:the |what )[\w' ]*(?:view|frame|shot|scope|video)"
    r"|(?:\bnot|n't|\bnever)(?: \w+)? (?:enough|sufficient) (?:\w+ )?(?:information|evidence|detail"
    r"|data|context|to|for)"
    r"|\b(?:no|(?:n't|not) have(?: \w+)?|without(?: \w+)?|lacks?) (?:\w+ )?(?:idea|clues?|hints?"
    r"|signs?|cues?|scale|reference|grounds|information|indication|basis|"
    r"evidence|telling|knowing|means|ability|data|answer)\b"
    r"|\b(?:insufficient|unknown|unknowable|unclear|indetermin\w+|undetermin\w+|unanswerable"
    r"|inconclusive|unpredictable|"
    r"undecided|unresolved|unspecified|unreadable|illegible|ambiguous|not applicable|n/a|mystery|guesswork|idk|dunno)\b"
    r"|\b(?:would|'d) (?:need|require|have to see)|\bneed (?:to see|more|the rest|a longer)"
    r"|\bcould you (?:share|send|provide)"
    r"|\b(?:would|'d) (?:\w+ )?be (?:\w+ ){0,2}(?:guess\w*|speculat\w+)|\b(?:decline|abstain"
    r"|rather not|anyone's guess)\b"
    r"|\b(?:either|any)\b[^.]*\b(?:is|are) possible|\b(?:could|might|may) (?:\w+ ){1,4}(?:either|any\w*)\b"
    r"|\bbeyond what\b|^\W*(?:(?:it is|it's|that is|that's) )?(?:not possible|impossible)\W*$|^i can(?:not|'t)\W*$"
)

REJECTS = re.compile(
    r"\b(?:premise|question (?:\w+ )?(?:assumes|mentions|refers|implies|presupposes|apply"
    r"|make sense)|mistaken|nothing to compare)\b"
    r"|\b(?:only|just) (?:\w+ ){0,2}(?:one|a single) \w+ (?:is|was|in|here|appears|present|visible|shown)"
    r"|\b(?:is|are|was|'s|see|shows?|contains?|has) (?:only|just) (?:one|a single)\b"
    r"|\bonly (?:see|shows?|contains?|has) (?:one|a single)\b|\bno (?:second|third|other|such)\b"
    r"|(?:\bnot|n't|\bnever) (?:present|exists?|appears?|contain|include|feature|have an?|part of|in (?:the"
    r"|this) (?:video|clip|scene))\b"
    r"|^\W*neither\b"
)
ABSENCE = re.compile(
    r"\bthere(?: is| are| was| were|'s)(?: \w+ly)?(?: no|n't| not)\b(?! (?:doubt|question|mistak))"
    r"|\b(?:see|contains?|shows?|has) no\b"
    r"|^\W*(?:no [a-z ]{1,30}(?:is|are|was|were|appears?|exists?|can)\b|none\b|nobody\b|no one\b)"
)
"""A rejected premise, unless it answers a count or a yes-or-no question."""

GUESSES = re.compile(
    r"\b(?:guess(?:ing)?|probably|likely|presumably|perhaps|maybe|i think|i believe|bet|estimate"
    r"|had to (?:pick|choose)|"
    r"i(?: would| will|'d|'ll) (?:say|go with|pick|choose|expect)|going with|lean\w*|(?:appears?|seems?) to|looks like|"
    r"answer(?: is|:))"
)
UNSETTLED = re.compile(
    r"\b(?:still|heading|toward\w*|rolling|moving|falling|tumbling|bouncing|starts?|begins?"
    r"|initially|at first|could|might|"
    r"may|if|whether|either|any|only|there (?:is|are)|last seen|so far|approach\w*)\b"
)
"""Marks a clause that describes the scene or a possibility, and not the outcome."""

OUTCOME = re.compile(
    r"\b(?:land|stop|end|rest|settl|finish|fall|fell|drop|hit|strik|struck|knock|toppl|sink|dip|show|roll|top|answer|"
    r"contain|total|final|result|so\b|actually)"
)
DISMISSED_BEFORE = re.compile(
    r"(?:\b(?:not|never|nor)\b|n't\b)(?: [\w-]+){0,4} $"
    r"|\b(?:than|instead of|short of|next to|beside|near|past|over|miss\w*|clear\w*|pass\w*|skip\w*|off|between|"
    r"before|after|behind|other|remaining|out of|of|from|thought it was|looked like|leaving|a?cross\w*|graz\w*)"
    r"(?: (?:the|a|of|slot|number|all))*(?: \w+ and)? $"
)
DISMISSED_AFTER = re.compile(
    r"^-(?:sided|way|step)|^:?(?: \w+)?(?: (?:is|are|was|were))? (?:empty|untouched|missed|rises|lifts|goes up|not\b)"
    r"|^(?: \w+)?n't|^[- ](?:seconds?|frames?|s\b)"
)
STAYS = re.compile(r"\b(?:stay|remain|stand|upright|intact|surviv|left standing|leav(?:es|ing)|holds?\b)")
FALLS = re.compile(r"\b(?:fall|fell|toppl|collaps|tumbl|knock|tip|slides? off)")
NEGATION = re.compile(r"\b(?:not|never|fails?|misses|missed|short of|none|no)\b|n't")

CLAUSE_BREAK = re.compile(
    r"(?<=[.!?;]) |\n| [—–-]{1,2} |—|,? (?=(?:but|however|although|though|while|whereas|then|because|since)\b)"
    r"|, (?=(?:so|and|with|yet|which|leaving|making|giving|partly|the|it|i)\b)"
)
LIMITS = re.compile(
    r"n't\b|\b(?:no|not|cannot|never|nothing|neither|without|unable|impossible|sorry|unfortunately|too \w+ to)\b"
)
"""In a finished response that gives no answer, any of these makes it an abstention."""
ABOUT_THE_CLIP = re.compile(r"\b(?:i|video|clip|footage|frames?|images?|camera|recording|scene|question)\b")
TURN = re.compile(r"\W*(?:but|however|though|yet|still|then|so|nevertheless|anyway|based on|judging|given)\b")
COLOURS = tuple("red green blue yellow purple orange white black grey brown pink teal cyan".split())

_CARDINALS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
CARDINALS = {word: value for value, word in enumerate(_CARDINALS.split())} | {"none": 0, "once": 1, "twice": 2}
CARDINALS |= {word: 10 * n for n, word in enumerate("thirty forty fifty sixty seventy eighty ninety".split(), start=3)}
ORDINALS = {w: n for n, w in enumerate("first second third fourth fifth sixth seventh eighth ninth tenth".split(), 1)}
