"""The allow list of common English and clinical words, which identify no one by themselves."""

# Never treated as names, although a few are: withholding them would make every sentence unreadable.
FUNCTION_WORDS = frozenset(
    """
    about after again all also an and any are as at be because been before being between both but by can could
    did do does dr during each for from had has have he her him his how if in into is it its miss mr mrs ms no
    not of off on only or our out over per prof she should so team than that the their them then there these
    they this those to too under unit until up was we were what when where which while who why with withheld
    within without would yes
    """.split()  # noqa: SIM905
)
_CONTENT_WORDS = frozenset(
    """
    abdomen abdominal able abnormal above absent accept access accident acidosis action activate activation
    acute add adequate administer admission admit admitted adult advice advise against age agree air airway
    alcohol alert alive allow already always ambulance amputation anaesthesia anaesthetic anaesthetist
    anesthesia anesthetic angiography another answer antibiotic anticoagulant anticoagulation aorta aortic
    apply appropriate area arm around arrange arrest arrival arrive arterial artery ask aspiration assault
    assess assessment assist attempt attend audit available avoid await aware away back bank bay became bed
    began below better bilateral binder birth bladder bled bleed blood blunt body bolus bone born bowel bp
    brain breath brother brought burn busy buy call came cannot cannula car cardiac care case catheter cause
    cell center central centre cervical chair change chart check checklist chest child circulation clear
    clinical clinician close clot coagulopathy code cold collapse collar collision coma come comfort committee
    communication complete complication compression concern condition confirm conscious consent consider
    consult consultant contact continue control contusion coordinator coroner correct cover cpr craniotomy
    crash criteria critical crush ct cut damage data date daughter day dead death decide decision
    decompression definitive delay deliver department despite deteriorate deterioration develop diagnosis die
    difficult direct director discharge discuss discussion doctor document documentation done door dose down
    drain drill driver drop dropped drug due earlier early ecg ed education effect elderly embolisation
    embolism embolization emergency ems end enough ensure equipment error escalate escalation evening event
    ever every evidence examination expect extubate eye face facial factor fail failure fall family fast
    father feedback fell femoral femur few find first fix fixation flat floor fluid follow form found four
    fracture frail free friend full further gave gcs general get give given go gone good got grade ground
    group guideline gunshot haematoma haemorrhage haemorrhagic haemothorax hand handover happen hdu head heart
    height held helicopter helmet help hematoma hemorrhage hemorrhagic hemothorax here high hip history hit
    hold home hospital hour house however husband hypotension hypotensive hypothermia hypoxia icp icu id
    identify image imaging immediate improve improvement inadequate incident include increase infection inform
    information initial injure injury insert insertion intensive internal intervention intracranial intubate
    intubation investigation involve ir iss issue iv just keep kept kidney kin knife know known lab laceration
    lack lactate ladder laparotomy large last late later lead leader learn least leave left leg less letter
    level life likely limb limit line list liver local log long loss lost low lower lung made major make
    manage management manager many massive may measure mechanism medical medication medicine meet member mg
    mild min minor minute missed missing ml mobile monitor month more morning mortality most mother motor move
    mri mrn mtp much multiple must mvc near neck need negative neighbor neighbour neuro neurosurgeon
    neurosurgery neurosurgical never new next night none normal note nothing notify now number nurse
    observation obtain occur officer often old once one ongoing open operate operation operator opportunity
    order organ orthopaedic orthopedic other outcome outside own oxygen pack page pain palliative panel
    paramedic parent part partner passenger pathway patient pedestrian pelvic pelvis penetrating perform phone
    physician place plan planned plasma platelet pneumonia pneumothorax point police policy poor positive
    possible post potential practice pre prehospital present pressure prevent preventable previous primary
    prior problem procedure process prolong prompt prophylaxis protocol provide pulmonary pulse pupil put
    quarter quick radiology ran rang rapid rate ray reach read ready reason receive recognise recognition
    recognize record reduce refer referral referred refuse registrar registry relative remain remind remove
    renal repair repeat report request require resident respiratory respond response result resus resuscitate
    resuscitation return reversal review revise rib right risk road room rota round run rupture safe safety
    said same saturation saw sbp scan scene score second secondary secure sedation see seen seizure send
    senior sent sepsis septic service session set several severe share shift shock short show side sign
    significant simulation since sister site skin skull slow small some son soon specialist speak spinal spine
    spleen splenic splint spoke stab stable staff stair standard start state status stay step still stock stop
    stopped street stroke subdural such sudden suite support surgeon surgery surgical survey survive suspect
    system take taken talk tbi teach tell tension tertiary test theater theatre therapy thoracic thoracotomy
    though three through time today told took total tourniquet traffic train tranexamic transfer transferred
    transfuse transfusion transport trauma traumatic treat treatment triage tried try tube turn twice two txa
    type unable unavailable unclear unconscious unexpected unknown unstable update upper urgent use usual
    vascular vehicle vein venous ventilate ventilation ventilator very via visit vital volume wait walk ward
    warfarin warm warmer way week weekend well went whether whole wife will withdraw withdrawal withdrawn work
    worse wound write written wrong year yet
    """.split()  # noqa: SIM905
)
_SUFFIXES = ("", "s", "es", "ed", "ing", "ly")
COMMON_WORDS = FUNCTION_WORDS | {
    form
    for word in _CONTENT_WORDS
    for form in (
        *(word + suffix for suffix in _SUFFIXES if len(word) > 2 or not suffix),
        *((word[:-1] + "ed", word[:-1] + "ing") if word.endswith("e") else ()),
        *((word[:-1] + "ied", word[:-1] + "ies") if word.endswith("y") else ()),
    )
}
