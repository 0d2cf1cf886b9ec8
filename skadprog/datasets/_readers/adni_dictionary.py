"""What ADNI's dictionaries say of its columns.

Sources: TADPOLE_D1_D2_Dict.csv, for ADNIMERGE and the tables that TADPOLE joined to it; ADNI's DATADIC, for
DXSUM; and ADNI's R package (github.com/atri-biostats/ADNIMERGE2), for the codes and the later tables.
"""

import re
from collections.abc import Collection

from skadprog.datasets._readers.cells import key

ECOG = ("Mem", "Lang", "Visspat", "Plan", "Organ", "Divatt", "Total")
MARKERS = (
    *("FDG", "PIB", "AV45", "FBB", "ABETA", "TAU", "PTAU", "CDRSB", "ADAS11", "ADAS13", "ADASQ4", "MMSE"),
    *("RAVLT_immediate", "RAVLT_learning", "RAVLT_forgetting", "RAVLT_perc_forgetting", "LDELTOTAL"),
    *("DIGITSCOR", "TRABSCOR", "FAQ", "MOCA", "mPACCdigit", "mPACCtrailsB"),
    *(f"Ecog{rater}{domain}" for rater in ("Pt", "SP") for domain in ECOG),
    *("Ventricles", "Hippocampus", "WholeBrain", "Entorhinal", "Fusiform", "MidTemp", "ICV"),
)
UCSF_MEASURE = re.compile(r"st\d+[a-z]{2}(ucsffs.*)?")
LABELS = (
    *("PTID", "VISCODE", "VISCODE2", "COLPROT", "ORIGPROT", "PTETHCAT", "PTRACCAT", "PTMARRY", "APOE4"),
    *("FLDSTRENG", "TRACER", "ROINAME", "qc_flag"),
)
# Labels that tell series apart, and the columns that depend on them. Centiloids are the same for any tracer.
SERIES = {
    "TRACER": re.compile(r".*suvr(?!warning).*"),
    "ROINAME": re.compile(r"mean|median|mode|min|max|stdev"),
}

NOT_MEASURED = (-1, -4, -5)  # -1 in ADNI1; -5 for too little sample
# Scores in which those are values: differences, composites and standard scores.
SIGNED = re.compile(
    r"Years_bl|RAVLT_(learning|forgetting|perc_forgetting)|.*(PACC|CENTILOID).*|ADNI_(MEM|EF2?|LAN|VS)|PHC_.+"
    r"|(.*[_. ])?(z|z.?score|change|chg|diff|delta|slope)([_. ].*)?",
    re.IGNORECASE,
)

STATUS = {"1": "CN", "2": "MCI", "3": "AD"}
DXCHANGE = {1: "CN", 7: "CN", 9: "CN", 2: "MCI", 4: "MCI", 8: "MCI", 3: "AD", 5: "AD", 6: "AD"}
# The answers on the cause of a dementia, as codes and as labels. All but DXAD speak for another cause.
CAUSES = {
    "DXAD": ("1", "yes"),
    "DXOTHDEM": ("1", "yes"),
    "DXDDUE": ("2", "dementiaduetootheretiology"),
    "DXPCOG": ("2", "pdd", "3", "dlb"),
}

DATES = ("EXAMDATE", "SCANDATE", "VISDATE")
PERSON = ("PTGENDER", "PTEDUCAT", "PTDOB", "PTDOBMM", "PTDOBYY")
DERIVED_FROM = (
    *PERSON,
    *DATES,
    *CAUSES,
    *("AGE", "SITE", "SITEID", "EXAMDATE_bl", "Years_bl", "DX", "DX_bl", "DIAGNOSIS", "DXCURREN", "DXCHANGE"),
)

# BASETP says how many scans were to come. X is what R calls its row numbers.
BOOK_KEEPING = """
    X ID RID M MONTH PHASE COLPROT VISCODE VISCODE2 VISNAME VISITNO EXAMDATE RUNDATE USERDATE USERDATE2
    update_stamp VERSION FSVERSION STATUS LONISID LONIUID IMAGEUID IMAGETYPE FLDSTRENG BATCH KIT STDS
    COMMENT LONIUID_1 LONIUID_2 LONIUID_3 LONIUID_4 BASETP1 BASETP2 BASETP3 BASETP4 BASETP5 BASETP6 BASETP7
    BASETP8 OVERALLQC TEMPQC FRONTQC PARQC INSULAQC OCCQC BGQC CWMQC VENTQC LHIPQC RHIPQC HAS_QC_ERROR
    DD_CRF_VERSION_LABEL LANGUAGE_CODE
"""
DXSUM_ANSWERS = """
    DXCONV DXCONTYP DXREV DXNORM DXNODEP DXMCI DXMDES DXMPTR1 DXMPTR2 DXMPTR3 DXMPTR4 DXMPTR5 DXMPTR6 DXMDUE
    DXMOTHET DXMOTHSP DXDSEV DXADES DXAPP DXAPROB DXAMETASP DXAOTHRSP DXAPOSS DXAATYSP DXAMETSP DXAOTHSP
    DXPARK DXPARKSP DXPDES DXPATYP DXPOTHSP DXDEP DXDEPSP DXODES DXOOTHSP DXCONFID
"""
PTDEMOG_ANSWERS = """
    PTSOURCE PTHAND PTWORKHS PTWORK PTWRECNT PTNOTRT PTRTYR PTHOME PTOTHOME PTTLANG PTPLANG PTPSPEC PTADBEG
    PTCOGBEG PTMCIBEG PTADDX PTIDENT PTORIENT PTORIENTOT PTENGSPK PTNLANG PTENGSPKAGE PTCLANG PTLANGSP
    PTLANGWR PTSPTIM PTSPOTTIM PTLANGTTL PTETHCATH PTASIAN PTOPI PTBORN PTBIRPL PTIMMAGE PTIMMWHY PTBIRPR
    PTBIRGR
"""
LANGUAGES = [f"PTLANG{skill}{k}" for skill in ("PR", "SP", "RD", "WR", "UN") for k in range(1, 7)]
NOT_MARKERS = frozenset(map(key, [*(BOOK_KEEPING + DXSUM_ANSWERS + PTDEMOG_ANSWERS).split(), *LANGUAGES]))
# TADPOLE appends the source table's name, as in RUNDATE_UCSFFSX_11_02_15.
SOURCE_TABLE = re.compile(r"[_. ](UCSFFS[LX]|BAIPETNMRC|UCBERKELEYAV|DTIROI|UPENNBIOMK9).*", re.IGNORECASE)
BASELINE_COPY = re.compile(r"(.+)[_. ]bl", re.IGNORECASE)


def left_out(columns: Collection[str]) -> set[str]:
    """The columns that hold no measurement, or only copy one that the table has."""
    originals = NOT_MARKERS.union(map(key, columns))
    unwanted = set()
    for name in columns:
        copy = BASELINE_COPY.fullmatch(name)
        is_copy = copy is not None and key(copy[1]) in originals
        if is_copy or key(SOURCE_TABLE.sub("", name)) in NOT_MARKERS:
            unwanted.add(name)
    return unwanted
