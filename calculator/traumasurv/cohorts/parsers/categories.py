"""Default parsing of categorical cells, including injury types from mechanisms and ICD-10 cause codes."""

import re
from collections.abc import Iterable

from traumasurv.clinical.normalization import PatternRules, match_first_rule
from traumasurv.clinical.notation import AGE_UNIT_RULES, SYNONYM_RULES
from traumasurv.cohorts.vocabulary import NO_PATTERN, ROLE_CATEGORIES, UNKNOWN, YES_PATTERN, is_missing_cell

# ICD-10 external cause codes (WHO and CM) without the dot, grouped as in the CDC external cause matrix. The
# fourth character is the location in WHO codes but a subtype in CM, so CM exceptions match on the fifth.
_CAUSE_CODE_RULES = {
    r"v9[02].*|w16[0-35-8]\d1.*|w16[49]1.*|w22041.*|w184\d.*": UNKNOWN,  # drowning, or a slip without a fall
    r"(w34[01]1|x740\d|x950\d|y240x|y3504).*": UNKNOWN,  # air guns and rubber bullets
    r"(w2[5-9]|w3[2-4]|w4[56]|x7[2-48]|x9[3-59]|y2[2-48]|y35[04]|y3[67](4[23]|92)|y384).*": "penetrating",
    r"y364": "penetrating",
    r"(x[01]\d|x7[67]|x9[78]|y2[67]|y3[67]3[039]|y383|t54[1-9]).*|y363": "burn",
    r"(v\d\d|w[01]\d|w2[0-4]|w3[01]|w5[0-2]|x79|x8[0-2]|x830x|y0[0-4]|y080\d|y0881|y29|y3[0-2]).*": "blunt",
    r"(y353|y3581|y3[67](1\d|44)|y381).*": "blunt",
    r"[w-y].*": UNKNOWN,
}
_CAUSE_CODE_PATTERN = re.compile(r"([tv-y]\d\d)\.?([\dx]{0,3}[ads]?)(?!\w)")
_MECHANISM_PATTERNS = {
    "penetrating": r"pen|penetrat\w*|gsw|gun\w*|shot\w*|shoot\w*|firearms?|bullet|handgun|rifle|stab|stabs"
    r"|stabb\w+|sw|knife|knives|machete|cut|cuts|pierc\w+|impale\w*|sharp|slash\w*|arrow|shrapnel",
    "burn": r"burn\w*|scald\w*|thermal|flames?|fire|hot",
    "blunt": r"blunt|falls?|fell|fallen|falling|glf|ffh|jump\w*|mv[act]|mc[ca]|mbc|rt[aci]|pvmv|atv|road"
    r"|traffic|motor\w*|vehic\w+|car|auto|truck|bus|train|rail\w*|transport\w*|crash|collision|rollover"
    r"|pedestrian|ped|\w*cycl\w+|\w*bike|scooter|moped|struck|hit|blows?|kick\w*|punch\w*|beat\w*"
    r"|crush\w*|machine\w*|sports?|horse|ski|skiing",
    UNKNOWN: r"drown\w*|submersion|hang(ing|ed)|strangul\w+|asphyxia\w*|suffocation|poison\w*|overdose|bites?"
    r"|stings?|blast|explosion|electr(ical|icity|ocution)|overexertion|environmental",
}
_UNSPECIFIED_CAUSE_PATTERN = r"others?|unspecified|other ?/ ?(unspecified|unknown)|other specified.*|mixed"
ASSAULT_PATTERN = re.compile(r"\b(assault\w*|violence|fight|altercation|abuse)\b")


def parse_injury_type(text: str) -> str | None:
    """Return the injury type for normalized `text`, a mechanism or an ICD-10 external cause code.

    Return None if it matches no type, or several, as in 'fell on a knife'.
    """
    if code := _CAUSE_CODE_PATTERN.match(text):
        return match_first_rule(_CAUSE_CODE_RULES, code[1] + code[2])
    if re.search(r"\b(non|not|no)\b", re.sub("non-? ?traffic", "", text)):
        return None
    matches = [name for name, terms in _MECHANISM_PATTERNS.items() if re.search(rf"\b({terms})\b", text)]
    if len(matches) == 1:
        return matches[0]
    return UNKNOWN if re.fullmatch(_UNSPECIFIED_CAUSE_PATTERN, text) else None


def _build_contains_pattern(terms: str) -> str:
    return rf".*\b({terms})\b.*"


_DEATH_TERMS = (
    r"dead|died|deaths?|deceased|expired|exp|fatal(ity)?|morgue|mortuary|coroner|medical examiner|funeral"
)
_LIVE_DISCHARGE_TERMS = (
    r"home|self[- ]care|rehab\w*|snf|ltach?|ltch|icf|nursing|long[- ]term|intermediate care|residential"
    r"|assisted living|psych\w*|jail|prison|police|court|law enforcement|correctional|custody|shelter|foster"
    r"|[ld]?ama|against (medical )?advice|abscond\w*|eloped?|self[- ]discharged?|type of institution"
)
_AMBIGUOUS_CATEGORY = ""  # ends rule matching without a result, which leads to a question
_OUTCOME_RULES = {
    r"non-? ?survivor|(did )?not survived?": "dead",
    _build_contains_pattern("not|no|non|alive|brain")
    + _build_contains_pattern(_DEATH_TERMS): _AMBIGUOUS_CATEGORY,
    _build_contains_pattern(_DEATH_TERMS)
    + _build_contains_pattern("after discharge|post[- ]?discharge|at home|alive"): _AMBIGUOUS_CATEGORY,
    _build_contains_pattern(
        r"d\.?o\.?a|b\.?i\.?d|(dead|death|died) ((on|before) arrival|at (the )?scene)|brought (in )?dead"
    ): "dead on arrival",
    _build_contains_pattern(rf"{_DEATH_TERMS}|organ don\w+|passed away"): "dead",
    r"(not|no|non)\b.*": _AMBIGUOUS_CATEGORY,
    _build_contains_pattern("hospice"): "hospice",
    _build_contains_pattern(_LIVE_DISCHARGE_TERMS): "alive",
    r"(transfer(red)?|referred)( out)?": "transferred out",
    _build_contains_pattern(
        r"(an)?other (acute )?(hospital|facility)|acute( care)? (hospital|facility)"
        r"|short-term general hospital|higher (level|cent(er|re))|(burn|trauma) cent(er|re)"
    ): "transferred out",
    r"still (admitted|in hospital|an inpatient)|in-?patient|admitted": "still admitted",
    r"alive( (at|on|to) discharge)?|lived?|living|survived?|survivor|survival": "alive",
    r"discharged?( alive)?|recovered|improved|cured": "alive",
}
WARD_PATTERN = "or|ot|ir|" + _build_contains_pattern(
    r"admit\w*|admission|in-?patient|floor|ward|[a-z]?icu|itu|hdu|intensive|critical care|operating|surgery"
    r"|theat(re|er)|observation|obs|telemetry|step-? ?down|burn unit|interventional|angio\w*"
)
_CATEGORY_RULES: dict[str, PatternRules] = {
    "gender": {
        **SYNONYM_RULES["gender"],
        "u|x|o|other|non-? ?binary|intersex|indeterminate|unspecified": UNKNOWN,
    },
    "spine_level": SYNONYM_RULES["spine_level"],
    "outcome": _OUTCOME_RULES,
    # After admission to a ward, the hospital outcome column determines the outcome.
    "ed_outcome": {"admitted|in-?patient": UNKNOWN} | _OUTCOME_RULES | {WARD_PATTERN: UNKNOWN},
    "signs_of_life": {
        "(arrived )?(with )?(no|without) signs? of life|absent|doa|dead on arrival": "no signs of life",
        "(arrived )?(with )?signs? of life|present": "signs of life",
    },
    "age_unit": AGE_UNIT_RULES,
    "gcs_qualifier": {
        _build_contains_pattern("valid|legitimate") + "|none|no qualifiers?": "valid",
        _build_contains_pattern("not|no|non"): _AMBIGUOUS_CATEGORY,
        _build_contains_pattern(r"paraly\w+|sedat\w+"): "paralysed",
        rf"(?=.*\beyes?\b){_build_contains_pattern('intubated')}": "intubated and eyes closed",
        _build_contains_pattern(r"intubat\w+|ett"): "intubated",
        _build_contains_pattern("eyes?"): "eyes closed",
    },
    "breathing": {
        _build_contains_pattern("unassisted|not assisted|spontaneous") + "|none": "unassisted",
        _build_contains_pattern(r"assisted|ventilat\w+|bvm|bag\w*|intubated"): "assisted",
    },
}
# Role -> header concept -> the categories that (yes, no) stand for.
_YES_NO_CATEGORY_RULES: dict[str, dict[str, tuple[str, ...]]] = {
    "outcome": {
        "dead": ("dead", "alive"),
        "alive": ("alive", "dead"),
        "transferout": ("transferred out", UNKNOWN),
    },
    "ed_outcome": {"dead": ("dead", UNKNOWN)},
    "signs_of_life": {
        "signs": ROLE_CATEGORIES["signs_of_life"][::-1],
        "nosigns": ROLE_CATEGORIES["signs_of_life"],
    },
    "gender": {"male": ("male", "female"), "female": ("female", "male")},
    "injury_type": {"penetrating": ("penetrating", "blunt")},
    "gcs_qualifier": {
        "intubated": ("intubated", "valid"),
        "paralysed": ("paralysed", "valid"),
        "obstructed": ("eyes closed", "valid"),
    },
    "breathing": dict.fromkeys(["assisted", "ventilated"], ("assisted", "unassisted")),
}
_CODED_LABEL_PATTERN = re.compile(r"\(?\d+\)?[ .:=,-]+([a-z].*)|(.*[a-z]) ?[(\[]\d+[)\]]")


def parse_category(role: str, text: str) -> str | None:
    """Return the category of `role` for normalized `text`, or None. The code in '2 - Female' is ignored."""
    if labeled := _CODED_LABEL_PATTERN.fullmatch(text):
        text = labeled[1] or labeled[2]
    if text in ROLE_CATEGORIES[role]:
        return text
    if is_missing_cell(text):
        return UNKNOWN
    if role in ("injury_type", "mechanism"):
        return parse_injury_type(text[:200])
    return match_first_rule(_CATEGORY_RULES[role], text[:200]) or None


def parse_column_categories(role: str, concepts: frozenset[str], texts: Iterable[str]) -> dict[str, str]:
    """Map a column's normalized `texts` to categories of `role`, omitting the unrecognized ones.

    Some meanings depend on the header's `concepts` (yes and no) or on the column's other texts.
    """
    meanings = {text: parse_category(role, text) for text in texts}
    answers = {pair for concept, pair in _YES_NO_CATEGORY_RULES.get(role, {}).items() if concept in concepts}
    if len(answers) == 1 and not {"blunt", "penetrating"} <= concepts:
        yes_no_rules = dict(zip((YES_PATTERN, NO_PATTERN), answers.pop(), strict=True))
        meanings = {
            text: meaning or match_first_rule(yes_no_rules, text) for text, meaning in meanings.items()
        }
        if "2" in meanings and "0" not in meanings:
            meanings.pop("1", None)  # in a 1/2 coding, 1 need not mean yes
    if role == "gender" and "h" in meanings and "f" not in meanings:
        meanings.pop("m", None)  # with "h" for hombre, "m" is mujer
    if "penetrating" in meanings.values():  # weapons are listed separately, so other assaults are blunt
        meanings = {
            text: meaning or ("blunt" if ASSAULT_PATTERN.search(text) else None)
            for text, meaning in meanings.items()
        }
    return {text: meaning for text, meaning in meanings.items() if meaning}
