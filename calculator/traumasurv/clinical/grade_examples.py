"""Plain-language examples of each AIS grade, for users who have no trauma coder.

They were written by a language model, in its own words. None is taken from the AIS dictionary.
"""

GRADE_EXAMPLES_CAVEAT = "Guidance only: model-written, and not reviewed by a clinician"
UNUSED_GRADE_TEXT = "Not normally used in this region"

# By region, from grade 1 up.
_GRADE_EXAMPLES = {
    "head": (
        "Dazed or with a headache, but never unconscious",
        "Brief blackout; simple crack in the skull vault",
        "Skull base fracture; small bruise of the brain",
        "Subdural or extradural clot up to about 1 cm thick",
        "Thicker clot; brain stem injury; days of coma from shearing",
        "Skull and brain crushed; brain stem torn through",
    ),
    "face": (
        "Broken nose or tooth; scratched cornea",
        "Broken eye socket; Le Fort I or II fracture",
        "Le Fort III fracture",
        "Le Fort III fracture with heavy bleeding",
    ),
    "neck": (
        "Shallow wound that spares the airway and large vessels",
        "Bruised voice box or windpipe",
        "Torn lining of a carotid artery; hole in the voice box",
        "Carotid tear with heavy bleeding or a stroke",
        "Voice box or windpipe torn apart",
        "Head severed",
    ),
    "thorax": (
        "One broken rib",
        "Two broken ribs; broken sternum; small pneumothorax",
        "Three or more broken ribs; haemothorax",
        "Over a litre of blood in the chest; torn lining of the aorta",
        "Tension pneumothorax; flail chest on both sides; hole in the heart",
        "Burst heart; aorta bleeding freely into the chest",
    ),
    "spine": (
        "Whiplash or a strained back",
        "Broken vertebra, with the cord unharmed",
        "Badly collapsed vertebra; cord signs that pass",
        "Cord injury that leaves some movement or feeling",
        "Complete cord injury at C4 or lower",
        "Complete cord injury at C3 or higher",
    ),
    "abdomen": (
        "Bruised abdominal wall",
        "Shallow tear of the liver, spleen or kidney",
        "Deep tear of the liver or spleen; hole in the bowel",
        "Much of the liver or spleen disrupted; large vessel bleeding heavily",
        "Shattered spleen; kidney torn from its vessels",
        "Liver torn from all its vessels",
    ),
    "upper_extremity": (
        "Sprained wrist; broken finger",
        "Closed fracture of the collarbone, upper arm or forearm",
        "Forearm amputated; brachial artery bleeding heavily",
        "Arm amputated above the elbow",
        "Both arms amputated above the elbow",
    ),
    "lower_extremity": (
        "Sprained ankle; broken toe",
        "Closed fracture of the shin or ankle; stable pelvic fracture",
        "Broken hip or thigh; open fracture of the shin",
        "Unstable pelvic ring; leg amputated above the knee",
        "Unstable pelvic ring with massive bleeding",
    ),
    "external": (
        "Grazes, bruises, small cuts; blistering burn of under 10% of the skin",
        "Very long, deep cut; blistering or deeper burn of 10–19%",
        "Burn of 20–29% (under age 5, of 10–19%)",
        "Burn of 30–39% (under age 5, of 20–29%)",
        "Burn of 40–89% (under age 5, from 30%)",
        "Burn of 90% or more",
    ),
}


def get_grade_examples(region: str, grade: int) -> str:
    """Return the examples for AIS `grade` (0 to 6) in `region`, or `UNUSED_GRADE_TEXT` if it has none."""
    examples = ("Not injured", *_GRADE_EXAMPLES[region])
    return examples[grade] if grade < len(examples) else UNUSED_GRADE_TEXT
