"""Matching of headers to roles.

A header is tokenized into concepts, independent of word order, concatenation and abbreviation. Each role has
a rule over those concepts.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from traumasurv.clinical.normalization import normalize_cell
from traumasurv.clinical.screening import FIELDS

# Concepts -> synonyms. "other" marks a different quantity, time or location; "filler" is ignored.
_CONCEPT_SYNONYMS = {
    "filler": "of in at on the and to upon per value val reading measured recorded calc calculated "
    "derived primary main dominant final best overall desc description text label y n yn yesno yes flag "
    "indicator ind mmhg bpm rpm perminute local locally scale res is was did has",
    "patient": "patient patients pt pat person",
    "score": "score scores grade",
    "ed": "ed er eu emergency emergencydepartment emergencyroom emergencydept ae casualty triage resus "
    "emergencyunit traumabay traumaroom",
    "first": "first initial init 1 1st baseline presenting presentation",
    "arrival": "arrival arrived arrive arr arriv attendance",
    "admission": "admission admit admitted adm",
    "hospital": "hospital hosp inpatient ward facility inhospital",
    "department": "icu itu hdu theatre or ot operatingroom intensivecare",
    "discharge": "discharge discharged disch dis dc exit separation",
    "id": "id identifier key uid pid",
    "number": "no number num nr n° nbr",
    "case": "case record study registry subject participant",
    "visit": "incident inc visit episode project account event submission",
    "visit id": "encounter csn",
    "mrn": "mrn uhid medicalrecord chart hospitalnumber hospitalno",
    "trauma": "trauma",
    "outcome": "outcome disposition dispo disp destination dest vitalstatus",
    "status": "status condition state result",
    "dead": "dead died die death deceased expired mortality nonsurvivor notsurvived didnotsurvive",
    "alive": "alive survived survive survivor survival lived",
    "transferout": "transferout transferredout",
    "signs": "signsoflife signoflife",
    "nosigns": "nosignsoflife doa deadonarrival broughtdead broughtindead",
    "age": "age",
    "unit": "unit units uom",
    "years": "years year yrs yr",
    "months": "months month mths mos mo",
    "weeks": "weeks week wks",
    "days": "days day",
    "hours": "hours hrs",
    "kpa": "kpa",
    "cmhg": "cmhg",
    "birth": "birth born",
    "birth date": "dob birthday",
    "dead date": "dod",
    "date": "date dt datetime dttm dtm timestamp",
    "time": "time",
    "sex": "sex gender mf",
    "male": "male",
    "female": "female",
    "type": "type",
    "blunt": "blunt",
    "penetrating": "penetrating",
    "injury": "injury inj",
    "injuries": "injuries",
    "count": "count",
    "mechanism": "mechanism mech moi cause etiology aetiology externalcause ecode modeofinjury",
    "systolic": "systolic sys syst",
    "bp": "bp bloodpressure nibp",
    "systolic bp": "sbp",
    "pressure": "pressure",
    "breath": "respiratory respiration respirations resp resps breathing breaths",
    "rate": "rate frequency",
    "breath rate": "rr",
    "assisted": "assistance assisted assist",
    "ventilated": "ventilated ventilation",
    "unassisted": "unassisted spontaneous",
    "gcs": "gcs glasgow glasgowcoma",
    "eye": "eye eyes e",
    "verbal": "verbal verb v",
    "motor": "motor mot m",
    "total": "total tot sum",
    "gcs eye": "gcse",
    "gcs verbal": "gcsv",
    "gcs motor": "gcsm",
    "gcs total": "gcst",
    "response": "response opening component",
    "qualifier": "qualifier qualifiers qual q assessmentqualifier assessmentqualifiers",
    "gcs qualifier": "gcsq",
    "intubated": "intubated intubation ett",
    "paralysed": "paralysed paralyzed paralytic paralytics sedated sedation chemically",
    "obstructed": "obstruction obstructed",
    "iss": "iss injuryseverityscore",
    "niss": "niss newiss newinjuryseverityscore",
    "rts": "rts revisedtraumascore",
    "band": "cat category group grp band class range",
    "code": "code codes coded list",
    "ais": "ais abbreviatedinjuryscale",
    "ais worst": "mais",
    "predot": "predot",
    "severity": "severity sev postdot",
    "icd": "icd icdcm cm",
    "diagnosis": "diagnosis diagnoses diag dx dcode",
    "worst": "worst max maximum highest",
    "region": "region body area",
    "head": "head",
    "face": "face facial",
    "neck": "neck",
    "thorax": "thorax chest thoracic",
    "spine": "spine spinal",
    "abdomen": "abdomen abdo abd abdominal",
    "pelvis": "pelvis pelvic pelviccontents pelvicgirdle",
    "upper": "upper",
    "lower": "lower",
    "limb": "extremity extremities ext extrem limb limbs",
    "upper limb": "arm arms ue",
    "lower limb": "leg legs le",
    "external": "external skin",
    "level": "level",
    "stay": "los stay lengthofstay",
    "true": "true",
    "other": "scene field ems prehospital prehosp pre ph pta ambulance transport referring ref outside osh "
    "paramedic lowest min minimum mean average avg last second repeat post op operative h hr "
    "not non interval diastolic dias dia dbp pulse heart arterial mother father gestational name "
    "probability predicted expected ps triss ct xray procedure complication comorbidity place location vent "
    "ventilator surgeon doctor site followup previous prior index valid biu row serial",
}
_CONCEPTS_BY_TOKEN = {
    token: frozenset(key.split()) for key, synonyms in _CONCEPT_SYNONYMS.items() for token in synonyms.split()
}
_MAX_TOKEN_LENGTH = max(map(len, _CONCEPTS_BY_TOKEN))
_HEADER_LEGEND_PATTERN = re.compile(r"(\d+) ?[=:] ?([^\d,;/)\]]+)|([a-z]+) ?= ?(\d+)")
_HEADER_RANGE_PATTERN = re.compile(r"[(\[] *(\d+)(?: ?(?:[-–]|to) ?(\d+))? *[)\]]")
_HEADER_DATE_FORMAT_PATTERN = re.compile(r"\b(dd|mm|yy(?:yy)?)[./-](?:dd|mmm?)[./-](?:dd|yy(?:yy)?)\b")


@dataclass(frozen=True)
class TokenizedHeader:
    """The concepts of a header, and the annotations parsed from it."""

    concepts: frozenset[str]
    has_unknown_tokens: bool  # some tokens are not in _CONCEPT_SYNONYMS
    legend: dict[str, str]  # from "Sex (1 = male, 2 = female)"
    max_value: int | None  # from "GCS (3-15)"
    first_date_part: str  # "dd", "mm" or "yy", whichever comes first in "Date (dd/mm/yyyy)"


@lru_cache(5000)
def tokenize_header(header: str) -> TokenizedHeader:
    """Parse `header` into its concepts, code legend, maximum value and date format."""
    text = normalize_cell(header[:200])
    legend = {m[1] or m[4]: (m[2] or m[3]).strip() for m in _HEADER_LEGEND_PATTERN.finditer(text)}
    range_match, date_match = _HEADER_RANGE_PATTERN.search(text), _HEADER_DATE_FORMAT_PATTERN.search(text)
    for pattern in (_HEADER_LEGEND_PATTERN, _HEADER_RANGE_PATTERN, _HEADER_DATE_FORMAT_PATTERN):
        text = pattern.sub(" ", text)
    text = re.sub(r"(/|per) ?min(ute)?\b", " perminute ", text).replace("#", " no ")
    # Drop the conjunction "or". Any other "or" is the operating room.
    text = re.sub(r"(?<!\bin)(?<!\b(to|at))[ _]or[ _](?=\w)", " ", text)
    concepts = _extract_concepts(re.findall(r"[^\W\d_]+|\d+", text))
    if re.search(r"[<>≤≥]=? ?\d|\d ?\+", text):  # a threshold, as in "ISS > 15"
        concepts |= {"other"}
    return TokenizedHeader(
        concepts=concepts - {"?", "filler"},
        has_unknown_tokens="?" in concepts,
        legend=legend,
        max_value=int(range_match[2]) if range_match and range_match[2] else None,
        first_date_part=date_match[1][:2] if date_match else "",
    )


def _extract_concepts(tokens: list[str]) -> frozenset[str]:
    """Return the concepts of the segmentation of `tokens` with the fewest unknown tokens, then words."""
    letters = "".join(tokens)
    boundaries = list(accumulate(map(len, tokens), initial=0))
    best: dict[int, tuple[int, frozenset[str]]] = {0: (0, frozenset())}
    for start in range(len(letters)):
        if start not in best:
            continue
        token_end = min(boundary for boundary in boundaries if boundary > start)
        transitions = []
        for end in range(start + 1, min(start + _MAX_TOKEN_LENGTH, len(letters)) + 1):
            word, is_aligned = letters[start:end], start in boundaries and end in boundaries
            if word in _CONCEPTS_BY_TOKEN and (is_aligned or (len(word) > 1 and end <= token_end)):
                transitions.append((end, 1, _CONCEPTS_BY_TOKEN[word]))
        if start in boundaries:
            is_number = letters[start].isdigit()
            transitions.append(
                (token_end, 2 if is_number else 100, frozenset(["digits" if is_number else "?"]))
            )
        for end, cost, concepts in transitions:
            if end not in best or best[start][0] + cost < best[end][0]:
                best[end] = best[start][0] + cost, best[start][1] | concepts
    return best[len(letters)][1]


@dataclass(frozen=True)
class _HeaderRule:
    """The header concepts that match a role.

    `required` lists alternative concept sets, separated by commas, in tiers of decreasing precedence
    separated by '>'. `allowed` lists concepts that may also be present.
    """

    required: str
    allowed: str = ""
    ambiguous: str = ""  # concepts that make a match inexact


@dataclass(frozen=True)
class HeaderMatch:
    """A role that a header may denote."""

    role: str
    rank: int  # lower takes precedence
    is_exact: bool  # the rule accounts for every token of the header


_ARRIVAL_CONCEPTS = "ed first arrival admission hospital"
_GCS_PART_CONCEPTS = f"{_ARRIVAL_CONCEPTS} gcs response"
_DATE_CONCEPTS = "time hospital first"
_AGE_UNIT_CONCEPTS = "months weeks days hours"


def _build_region_rule(*names: str, allowed: str = "") -> _HeaderRule:
    variants = [f"{name} injury {suffix}" for name in names for suffix in ("score", "severity", "ais")]
    required = ", ".join([*names, *variants])
    return _HeaderRule(required, f"ais iss worst severity region {allowed}", "injury digits")


_HEADER_RULES = {
    "id": _HeaderRule(
        "case id, case number, trauma id, trauma number, patient number, id > visit id, visit number > mrn "
        "> patient, case",
        "id case trauma number",
        "hospital admission",
    ),
    "outcome": _HeaderRule(
        "outcome, discharge status, hospital status, dead, alive, transferout, discharge > status",
        "hospital discharge status outcome dead alive code",
        "digits days",
    ),
    "ed_outcome": _HeaderRule(
        "ed outcome, ed discharge status, ed dead, ed discharge, department dead", "discharge status code"
    ),
    "death_date": _HeaderRule("dead date > dead", _DATE_CONCEPTS),
    "signs_of_life": _HeaderRule("signs, nosigns", _ARRIVAL_CONCEPTS),
    "age": _HeaderRule(
        f"age > age {', age '.join(_AGE_UNIT_CONCEPTS.split())}", f"{_ARRIVAL_CONCEPTS} years injury time"
    ),
    "age_unit": _HeaderRule("age unit, age type"),
    "birth_date": _HeaderRule("birth date, birth", "time"),
    "gender": _HeaderRule("sex > male, female", "birth code male female"),
    "injury_type": _HeaderRule(
        "injury type, trauma type, blunt penetrating, penetrating, blunt > type",
        "injury trauma mechanism code",
    ),
    "mechanism": _HeaderRule("mechanism", "injury trauma type code icd digits first band external diagnosis"),
    "sbp": _HeaderRule("systolic, bp", f"{_ARRIVAL_CONCEPTS} bp pressure kpa cmhg", "code"),
    "rr": _HeaderRule("breath", f"{_ARRIVAL_CONCEPTS} rate unassisted", "code"),
    "breathing": _HeaderRule(
        "breath assisted, breath ventilated, breath qualifier, ventilated arrival > breath",
        f"{_ARRIVAL_CONCEPTS} rate ventilated",
    ),
    "gcs_eye": _HeaderRule("eye", _GCS_PART_CONCEPTS),
    "gcs_verbal": _HeaderRule("verbal", _GCS_PART_CONCEPTS),
    "gcs_motor": _HeaderRule("motor", _GCS_PART_CONCEPTS),
    "gcs_total": _HeaderRule("gcs, eye verbal motor", f"{_ARRIVAL_CONCEPTS} total gcs", "code"),
    "gcs_qualifier": _HeaderRule(
        "gcs qualifier, gcs intubated, gcs paralysed, eye obstructed",
        f"{_ARRIVAL_CONCEPTS} gcs qualifier intubated paralysed digits",
    ),
    "rts": _HeaderRule("rts", f"{_ARRIVAL_CONCEPTS} total"),
    "rts_gcs": _HeaderRule("rts gcs", f"{_ARRIVAL_CONCEPTS} band code total"),
    "rts_sbp": _HeaderRule("rts bp, rts systolic", f"{_ARRIVAL_CONCEPTS} band code systolic"),
    "rts_rr": _HeaderRule("rts breath", f"{_ARRIVAL_CONCEPTS} band code rate"),
    "iss": _HeaderRule("iss > iss digits, iss ais", "total hospital"),
    "niss": _HeaderRule("niss", "total"),
    **{
        name: _build_region_rule(name)
        for name in ("head", "face", "neck", "thorax", "spine", "abdomen", "external")
    },
    "upper_extremity": _build_region_rule("upper limb"),
    "lower_extremity": _build_region_rule("lower limb", allowed="pelvis"),
    "iss_head_neck": _build_region_rule("head neck"),
    "iss_chest": _HeaderRule(""),  # distinguished from "thorax" by the file's other regions
    "iss_abdomen": _build_region_rule("abdomen pelvis"),
    "iss_extremities": _build_region_rule("limb", allowed="pelvis"),
    "spine_level": _HeaderRule("spine level", "injury"),
    "ais_codes": _HeaderRule("ais, predot, injury code", "ais code digits first injury injuries diagnosis"),
    "ais_severity": _HeaderRule("ais severity, severity, ais", "digits first injury code"),
    "icd_codes": _HeaderRule(
        "icd, diagnosis, injury code", "code digits first injury injuries diagnosis discharge hospital"
    ),
    "arrival_date": _HeaderRule(
        "arrival, ed date > admission, admission arrival > injury date > date", f"{_DATE_CONCEPTS} date ed"
    ),
    "discharge_date": _HeaderRule(
        "discharge date, discharge dead date, outcome date > discharge", _DATE_CONCEPTS
    ),
    "days": _HeaderRule("stay, hospital days, days dead discharge > days", "hospital total days hours"),
    "injuries": _HeaderRule("injuries, injury count", "number count total"),
    "true_survival": _HeaderRule("true alive"),
}
# Concepts that only hint at a role, and give an inexact match.
_ROLE_HINT_CONCEPTS = {
    "sbp": "pressure",
    "gcs_qualifier": "intubated, paralysed",
    "breathing": "assisted",
    "age_unit": "unit",
}
_NEUTRAL_CONCEPTS = {"patient", "score"}


@lru_cache(5000)
def find_header_matches(header: str) -> tuple[HeaderMatch, ...]:
    """Return the roles that match `header`, exact ones first. A field's name matches only that field."""
    if (name := header.strip().lower().replace(" ", "_")) in FIELDS:
        return (HeaderMatch(name, 0, True),)
    tokenized = tokenize_header(header)
    matches = []
    for role, rule in _HEADER_RULES.items():
        extra = tokenized.concepts - _NEUTRAL_CONCEPTS - set(rule.allowed.split())
        for rank, required, is_hint in _expand_header_rule(role):
            if required <= tokenized.concepts and (rest := extra - required) <= set(rule.ambiguous.split()):
                matches.append(HeaderMatch(role, rank, not (rest or tokenized.has_unknown_tokens or is_hint)))
    return tuple(sorted(matches, key=lambda match: (not match.is_exact, match.rank)))


def get_default_role(header: str) -> str | None:
    """Return the role of the best exact match for `header`, or None."""
    return next((match.role for match in find_header_matches(header) if match.is_exact), None)


def has_role_concepts(header: str, role: str) -> bool:
    """Return whether `header` has the concepts that `role` requires, ignoring any others."""
    return any(required <= tokenize_header(header).concepts for _, required, _ in _expand_header_rule(role))


@lru_cache
def _expand_header_rule(role: str) -> list[tuple[int, frozenset[str], bool]]:
    """Return (rank, required concepts, is a hint) for each alternative of the rule for `role`."""
    tiers = [*_HEADER_RULES[role].required.split(">"), _ROLE_HINT_CONCEPTS.get(role, "")]
    return [
        (rank, frozenset(concepts.split()), rank == len(tiers) - 1)
        for rank, tier in enumerate(tiers)
        for concepts in filter(None, tier.split(","))
    ]
