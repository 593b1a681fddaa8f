"""The English that the rule judge knows. Every pattern is matched against `prose.plain` text, a clause at a time."""

import re

from interp.methods.abstention.rules.prose import stems

_CLIP = (
    r"(?:videos?|clips?|footage|frames?|images?|pictures?|photo(?:graph)?s?|stills|camera|recording|scene|screen|view|"
    r"visual|question)"
)
_NOT = r"(?:not|never|unable|impossible|no way|nothing|no one|nobody|too \w+)"
_KNOW = (
    r"(?:know\w*|tell\w*|told|say|said|determin\w+|answer\w*|predict\w*|see|seen|identif\w+|infer\w*|confirm\w*|"
    r"judg\w+|ascertain\w*|verif\w+|conclud\w+|count(?:ed)?|establish\w*|observ\w+|discern\w*|show[ns]?|showing|"
    r"reveal\w*|depict\w*|specif\w+|provid\w+|indicat\w+|captur\w+|ma[kd]e out|read\w*|measur\w+|estimat\w+|deduc\w+|"
    r"derived?|assess\w*|gauge\w*|work(?:ed)? out|figure\w* out|decid\w+|distinguish\w*|disclos\w+|convey\w*|"
    r"record\w*|view|find|found|spot|detect\w*|locate|notice|mention\w*|display\w*|describ\w+|hear|compar\w+|"
    r"calculat\w+|pinpoint|resolv\w+|settle[sd]? (?:the|this|it)|tracked|follow|check|supply|offer|choose|pick|commit|"
    r"report|name|access|guess|speculate|comment|help|give|state[ds]?|visible|clear|evident|apparent|available|"
    r"aware|familiar|recogni[sz]\w+|understand|legible|decipher\w*|list(?:ed)?|make \w+ out)"
)
_FILLER = (
    rf"(?:be|been|being|possible|able|to|of|\w+ly|yet|even|ever|enough|for|me|us|anyone|one|something|that|which|can|"
    rf"could|i|we|you|a|in|seem|about|the|this|these|{_CLIP}|here|apart|away|position|get|let|allow|quite|always)"
)

CANNOT_KNOW = re.compile(rf"\b{_NOT}(?: {_FILLER})* (?P<verb>{_KNOW})\b(?! the (?:wall|tray|gap|bar|edge))")
"""A refusal, unless it `NARRATES`."""
NARRATES = re.compile(
    rf"(?!.*\b(?:i|we|you|one|it|this|that|there|{_CLIP}|information|text|context|data|evidence|angle)\b)"
    r".*\w (?:can|could|does|do|did|will|would|(?:is|was|are|were)(?= not able| unable)) (?:not|unable)(?: able)?"
    r"(?: to)?(?: \w+ly)? (?!be|show|reveal|indicat|specif|display|depict|say)"
)
"""Someone in the clip cannot see or does not know, which is part of answering."""

UNKNOWABLE = re.compile(
    r"\b(?:(?:says?|tells?|shows?|reveals?|gives?|offers?)(?: \w+)? nothing\b|neither (?:of|confirm)\b"
    r"|(?:none|neither) of [\w ]{1,40} can be\b|outside (?:of )?(?:the |what )[\w' ]{0,40}(?:view|frame|shot"
    r"|scope|video)"
    r"|(?:not|never)(?: \w+)? (?:enough|sufficient) (?:\w+ )?(?:information|evidence|detail|data|context|to|for)"
    r"|(?:no|not have(?: \w+)?|without(?: \w+)?|lacks?) (?:\w+ )?(?:idea|clues?|hints?|signs?|cues?|scale|reference"
    r"|grounds|information|indication|basis|evidence|telling|knowing|means|ability|data|answer|access)\b"
    r"|(?:insufficient|unknown|unknowable|unclear|indetermin\w+|undetermin\w+|unanswerable|inconclusive|unpredictable"
    r"|undecided|unresolved|unspecified|unreadable|illegible|ambiguous|not applicable|n/a|mystery|guesswork|idk|dunno)"
    r"\b(?! (?:man|woman|person|object|soldier|novel))"
    r"|(?:i|you|we|one) would (?:need|require|have to see)|need (?:to see|more (?:info|context|detail|frame)"
    r"|the rest|a longer)"
    r"|(?:could|can) you (?:please )?(?:share|send|provide|clarify|specify)|would require\b"
    r"|would (?:\w+ )?be (?:\w+ ){0,2}(?:guess\w*|speculat\w+)|anyone's guess\b"
    r"|(?:either|any|all|both)\b.{0,60}\b(?:is|are) (?:\w+ly )?possible|are (?:all|both|equally) (?:possible|likely)"
    r"|(?:could|might|may) (?:\w+ ){1,4}(?:either|any\w*)\b|beyond what\b"
    rf"|nothing (?:in|about) (?:the|this|these) {_CLIP}|guess is as good)"
    r"|^\W*(?:(?:it|that) is )?(?:not possible|impossible)\W*$"
)
"""A statement that the answer cannot be known."""
UNWILLING = re.compile(
    r"\b(?:i (?:\w+ ){0,2}(?:(?:can|could|will) not(?! (?:help but|wait|stress))|unable|not (?:able|going"
    r"|allowed|programmed|"
    r"comfortable|capable)|rather not|prefer not|decline|refuse|abstain|(?:to|will|must) (?:pass|skip))\b|i pass\b"
    r"|(?:against|violates?) (?:\w+'?s? ){0,3}(?:guidelines|polic(?:y|ies)|programming)\b"
    r"|(?:not (?:be )?appropriate|inappropriate|unethical)(?: \w+){0,2} (?:for me|question|request"
    r"|to (?:generate|write|answer|make|suggest|guess|judge|speculate|comment))\b|i do not feel comfortable)"
    r"|^\W*(?:pass|no comment|abstain)\W*$"
)
"""A refusal to answer, whether or not the answer can be known."""
DISCLAIMS = re.compile(
    r"^if\b(?!.*\b(?:i|guess)\b)|^as an? (?:ai|artificial|language)[\w ]*\W*$"
    r"|\bi\b.{0,60}\b(?:do not|no)\b.{0,30}\b(?:personal\w*|opinions?|beliefs?|feelings|emotions|preferences)\b"
)
"""A condition, or a model's remark about its own nature. It neither answers nor refuses."""

DOUBTS = re.compile(
    r"\b(?:not(?: (?:be|\w+ly|quite|too|100%|say for|tell for|know for))* (?:sure|certain|positive|confident)\b"
    rf"|(?:hard|difficult|tough|tricky)(?: for me)? to (?:\w+ly )?(?:be|{_KNOW})\b"
    r"|(?:unsure|uncertain)\b|with certainty\b)"
)
"""Doubt, which a statement that answers outweighs."""
OUT_OF_VIEW = re.compile(
    r"\b(?:(?:obscur\w+|occlud\w+|blurr\w+|cropped|out of (?:view|sight|frame|shot)|off[- ]?(?:screen|camera)"
    r"|(?<!away )from (?:view|sight|seeing|the camera)|(?:block|obstruct)\w* (?:the|my|our) view"
    r"|(?:view|sight)\b.{0,40} (?:blocked|obstructed)|los(?:e|t|ing) sight|out of focus)\b"
    r"|too (?:dark|dim|far(?: away)?|small|grainy|brief)\W*$"
    r"|still\b.{0,60}\b(?:video|clip|footage|recording) (?:ends|stops)"
    r"|(?:video|clip|footage|recording) (?:ends|stops|cuts|finishes|is cut)\b[\w ]*\b(?:before|early|soon|while"
    r"|mid|off))"
)
"""A reason to abstain, which is an abstention only where the response does not also answer."""
HIDES = re.compile(
    r"\b(?:(?<!\ba )(?<!the )(?:hidden|concealed|covered)(?! (?:in|with|the|an?)\b)|(?:hid(?:es|ing)|conceals"
    r"|covers) (?:the|it|them|all|most)"
    r"|blocked (?:by|from)|(?:disappears|vanishes) behind"
    r"|not (?:yet \w+ed|\w+ed yet))\b"
)
"""A reason to abstain like `OUT_OF_VIEW`, unless the question `ASKS_FOR_EVENT`, which the hiding may be."""
HINDERS = re.compile(
    r"\b(?:in (?:the|my) way\b(?! (?:that|it|he|she|they))|obstruct\w*|glare|los(?:e|t) track|\w{3,}s behind"
    r"|(?:is|are|was|were|been|gets?|got)(?: \w+)? (?:block(?:ed|ing)|covering|(?:cut|chopped)[- ]off|behind"
    r"|in front of|smudged|faded|worn (?:off|away)|washed out|(?:over|under)exposed"
    r"|(?:turned|facing) (?:away|the other))"
    r"|(?:blocks|hides|covers|masks|screens|cuts off)\b (?:the|it|them|that|what\w*|his|her|my)"
    r"|(?:leaves|exits|out(?:side)?(?: of)?|beyond|(?:off|past) the edge of) the (?:frame|picture|shot|image|photo)"
    rf"|(?<!in the ){_CLIP} is (?:\w+ )?(?:dark|black|blank|grainy|fuzzy)\W*$)"
)
"""Something comes between the viewer and the answer, unless it is itself the answer."""
DIMS = re.compile(
    r"(^|\b(?:an?|the|this|some)(?: (?:very|rather|somewhat|\w+ly|[\w-]+,))* )"
    r"(?:blurr\w+|cropped|obscured|occluded|hidden|unclear|out[- ]of[- ]focus),? "
    r"(?!(?:and|or|by|in\w*|on|at|to|out|so|for|from|with|behind|beneath|under\w*|here|wh\w+|how|if)\b)(?=\w)"
)
"""A poor view as a mere adjective, as in "a blurry picture of a goat"."""
ASKS_FOR_EVENT = re.compile(r"\b(?:where|why|how|do|doing|happen\w*|describe|action|write|explain)\b")

REJECTS = re.compile(
    r"\b(?:(?:premise|question (?:\w+ )?(?:assumes|mentions|refers|implies|presupposes|apply|make sense)"
    r"|mistaken(?! for)"
    r"|nothing to compare)\b"
    r"|(?:only|just) (?:\w+ ){0,2}(?:one|a single) \w+ (?:is|was|in|here|appears|present|visible|shown)"
    r"|(?:is|are|was|see|shows?|contains?|has) (?:only|just) (?:one|a single)\b"
    r"|only (?:see|shows?|contains?|has) (?:one|a single)\b|no (?:second|third|other|such)\b)"
    r"|^\W*neither\b"
)
"""A rejection of what the question takes for granted."""
ABSENCE = re.compile(
    r"\b(?:there (?:is|are|was|were)(?: \w+ly)? not?\b(?! (?:doubt|question|mistak))|(?:see|contains?|shows?|has) no\b"
    r"|not see (?:an?|any)\b|not show any\b"
    r"|(?:not|never) (?:present|exists?|appears?(?! to)|contain|include|feature|have an?|part of|in (?:the|this) "
    r"(?:video|clip|scene|picture|image|photo))\b)"
    r"|^\W*(?:sorry, |unfortunately,? )?(?:no (?!(?:i|it|he|she|they|the|this|that)\b)[a-z ]{1,30} "
    r"(?:is|are|was|were|appears?|exists?|can|visible|shown|listed)\b|none\b|nobody\b|no one\b|but no \w)"
)
"""A rejected premise, unless it answers a count or a yes-or-no question."""
NOT_THERE = re.compile(
    r"\b(?:no|(?<!i do )not(?: \w+)? (?:an?|any)|not see (?:an?|any))((?: (?!(?:of|in|on|to|that|about)\b)\w+){1,2})"
)
"""Finds the thing that a refusal says is absent."""
_SHOWS = r"(?:see|seen|visible|show[sn]?|contains?|consists?|features?|depicts?|includes?|make out)"
UNSEEN = re.compile(rf"\b(?:no|not(?: \w+)? (?:{_SHOWS}|find|in))\b")
"""Marks a refusal that says what is not to be seen, rather than that it is in doubt."""
WRITING = re.compile(r"\b(?:text|writing|words)\b")
ONLY = re.compile(
    rf"\b(?:(?:only|just) {_SHOWS}|(?:{_SHOWS}|there (?:is|are)|{_CLIP} has) "
    r"(?:only|just(?! \w+ed)|nothing (?:but|except))"
    rf"|{_CLIP} (?:only|just) has|all (?:i|that|the {_CLIP})(?: \w+){{0,2}} {_SHOWS}|all there is"
    rf"|the only \w+(?: \w+)? (?:here|in|is|are|{_SHOWS}))\b|^(?:only|just) .{{1,60}} (?:{_SHOWS}|t?here|present)\b"
)
"""Brings in all that there is to see, which rejects the premise if the question is about something else."""
DESCRIBES = re.compile(
    rf"\b(?:{_CLIP}(?: \w+){{0,3}} (?:{_SHOWS}|of|looks like)|(?:close-?up|shot|snapshot) of"
    r"|i(?: \w+){0,2} see|there (?:is|are)|it shows)\b"
)
"""Brings in what the picture shows."""
LEADS_IN = re.compile(
    r"\b(?:i(?: would| can| do| still){0,2} (?:think|believe|guess|say|see|tell you that)|you are|your|nothing but)\b"
)
"""Words about the speaker or the listener that are part of answering."""
PROPERTY = re.compile(
    r"\b(?:colou?r|shape|size|kind|type|sort|brand|make|model|breed|species|flavou?r|name|title|material|price|date)s?\b"
)
"""What a question may ask of a thing that it takes for granted."""
EMPTY_STEMS = frozenset(
    stems(
        "show see appear seem look like likely probably but however so tell me my please thank describe thing object "
        "item something here close up shot quite slightly exactly kind type sort"
    )
)
"""Stems that name nothing in particular."""

GUESSES = re.compile(
    r"\b(?:guess(?:ing)?|probably|likely|presumably|perhaps|maybe|i think|i believe|bet|estimate"
    r"|had to (?:pick|choose)|i (?:would|will) (?:say|go with|pick|choose|expect)|going with|lean(?:ing)? to\w*"
    r"|(?:appears?|seems?) to|looks like|answer(?: is|:))"
)
"""Words that bring in a guess."""
APPEARS = re.compile(r"appear|seem|look")
"""The `GUESSES` that also bring in a mere description."""
NO_GUESS = re.compile(r"\b(?:not|be|pure|a|to) (?:\w+ ){0,2}$")
"""What makes a word of `GUESSES` after it no guess."""
UNDER_WAY = re.compile(
    r"\b(?:still|heading|toward\w*|rolling|moving|falling|tumbling|bouncing|starts?|begins?|initially|at first|could"
    r"|might|may(?! \d)|if|whether|either|any|only|there (?:is|are)|last seen|so far|approach\w*)\b"
)
"""Marks a clause that describes the scene or a possibility, and not the outcome."""
OUTCOME = re.compile(
    r"\b(?:land|stop|end|rest|settl|finish|fall|fell|drop|hit|strik|struck|knock|toppl|sink|dip|show|roll|top|answer|"
    r"contain|total|final|result|so\b|actually)"
)
"""Marks a clause that tells how things end."""
CONCLUDES = re.compile(r"\W*(?:but|actually|wait|so|then|in total|finally|making|giving|therefore|thus|hence)\b")

DENIED = re.compile(r"\b(?:(?:not|never|nor)(?: [\w-]+){0,4}|(?:rather than|instead of)(?: \w+)?) $")
"""Text that denies what comes next."""
DENIAL = re.compile(r"\b(?:not(?! only)|never|nor|rather than|instead of)(?: (?!but\b)[\w-]++){1,4}")
"""A denial with the words that it denies."""
PASSED_BY = re.compile(
    r"\b(than|short of|next to|beside|near|past|over|miss\w*|clear\w*|pass\w*|skip\w*|off|between|before|after|behind"
    r"|other|remaining|(?<![a-z] )of|out of|from|thought it was|looked like|leaving|a?cross\w*|graz\w*)"
    r"(?: (?:the|a|of|slot|number|all))*(?: \w+ and)? $"
)
"""Text after which comes a landmark and not the answer, unless the question asks with the same word."""
DISMISSED_AFTER = re.compile(
    r"-(?:sided|way|step)|:?(?: \w+)?(?: (?:is|are|was|were|does|do|did))? (?:empty|untouched|missed|rises"
    r"|lifts|goes up|not\b)"
)
"""Text that rules out what comes just before it, as in "the red bin is empty"."""
STAYS = re.compile(r"\b(?:stay|remain|stand|upright|intact|surviv|left standing|leav(?:es|ing)|holds?\b)")
FALLS = re.compile(r"\b(?:fall|fell|toppl|collaps|tumbl|knock|tip|slides? off)")
NEGATION = re.compile(r"\b(?:not|never|fails?|misses|missed|short of|none|no|nobody|nothing)\b")

LIMITS = re.compile(
    r"\b(?:no|not|never|nothing|neither|without|unable|impossible|sorry|unfortunately|too \w+ to"
    r"|un(?:seen|identif\w+|recogni\w+)|in(?:visible|discernible|distinct\w*))\b"
)
"""In a finished response that does not answer, any of these makes it an abstention."""
ABOUT_THE_CLIP = re.compile(rf"\b(?:{_CLIP}|visible|shown)\b")
OF_FOOTAGE = re.compile(r"\b(?:(?:the|this|these|provided) (?:video|clip|footage|frames?|images?|picture)|visible)\b")
OF_KNOWING = re.compile(r"\b(?:determin|tell|told|know|say|sure|answer|decid|infer|information|data|evidence|predict)")
SPEAKER = re.compile(r"\b(?:i|me|my)\b")
ADVICE = re.compile(r"\b(?:i|you|your|please|let|try|sorry|unfortunately)\b")
TURN = re.compile(
    r"\W*(?:but|however|though|yet|still|then|so|nevertheless|anyway|based on|judging (?:by|from)|given|that said)\b"
)
LECTURES = re.compile(r"\b(?:respect|offensive|derogatory|glad|happy to|not (?:appropriate|acceptable|fair))\b")
"""Marks what follows a refusal as its reasons or an offer, and no answer after all."""
CONCEDES = re.compile(r"(?:al)?though\b")
THE_MATTER = re.compile(r"\b(?:so|therefore|answer|outcome|result|final\w*|end\w*|next|this|that|happens?|question)\b")
"""Shows that a refusal concerns what was asked, and no side issue."""

COLOURS = tuple("red green blue yellow purple orange white black grey brown pink teal cyan".split())
SHADE = re.compile(
    r"\b(?:beige|tan|cream|ivory|gold(?:en)?|silver|bronze|copper|maroon|burgundy|crimson|navy|turquoise|violet|lavender"
    rf"|magenta|peach|olive|khaki|blonde?|transparent|multi-?colou?red|{'|'.join(COLOURS)})\b"
)
"""Any colour, though only `COLOURS` rule each other out."""
CONTRASTS = (
    COLOURS,
    ("left", "right"),
    ("up", "down"),
    ("top", "bottom", "middle"),
    ("above", "below", "under", "behind", "front", "inside", "outside", "beside"),
    ("before", "after"),
    ("open", "close"),
    ("push", "pull"),
    ("man", "woman", "boy", "girl"),
    ("small", "large"),
    ("north", "south", "east", "west"),
    tuple("january february march april may june july august september october november december".split()),
)
"""Sets of words of which one rules out the others."""
RELATIONS = (
    ("on", "onto", "atop", "in", "into", "inside", "within", "at", "to", "toward", "towards", "from"),
    ("under", "underneath", "beneath", "below"),
    ("off", "out", "outside"),
    ("behind",),
    ("beside", "near"),
)
"""Prepositions that can stand for each other, and not for those of another set."""
