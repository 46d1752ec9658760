"""The saved patient file: versioned JSON, with values stored as the text that the form accepts."""

import json
from collections.abc import Mapping
from pathlib import Path

from traumasurv.clinical.patients import Patient
from traumasurv.clinical.screening import BUILTIN_FIELDS
from traumasurv.errors import InputError
from traumasurv.files import write_atomically
from traumasurv.reports.patient import PatientDetails

PATIENT_FILE_FORMAT, PATIENT_FILE_VERSION = "trauma-survival patient", 1
_DETAIL_ATTRIBUTES = {  # stored key: attribute of PatientDetails
    **{key: key for key in ("reference", "author", "note", "source", "codes")},
    "coded": "coded_regions",
}


def write_patient_file(
    path: Path, patient: Patient, details: PatientDetails, custom_texts: Mapping[str, str] | None = None
) -> None:
    """Write `patient` and `details` to `path` atomically. `custom_texts` maps custom input names to text."""
    values = {
        name: BUILTIN_FIELDS[name].format_value(value)
        for name, value in patient.items()
        if name in BUILTIN_FIELDS
    }
    content = {
        "format": PATIENT_FILE_FORMAT,
        "version": PATIENT_FILE_VERSION,
        "values": values,
        "details": {key: getattr(details, attribute) for key, attribute in _DETAIL_ATTRIBUTES.items()},
    }
    if custom_texts:
        content["added"] = dict(custom_texts)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_patient_file(path: Path) -> tuple[Patient, PatientDetails, dict[str, str]]:
    """Return the patient, details and custom input texts saved at `path`, or raise InputError."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path.name} is damaged, or is not a saved patient.", "damaged_patient_file"
        ) from error
    match content:
        case {"format": str(file_format), "version": int(version)} if (
            file_format == PATIENT_FILE_FORMAT and version > PATIENT_FILE_VERSION
        ):
            raise InputError(
                f"{path.name} was saved by a newer version of this program. Update to open it.",
                "newer_patient_file",
            )
        case {"format": str(file_format), "values": dict(values), "details": dict(details)} if (
            file_format == PATIENT_FILE_FORMAT
        ):
            if unknown_names := values.keys() - BUILTIN_FIELDS.keys():
                raise InputError(
                    f"{path.name} holds a value for '{min(unknown_names)}', which is not a test.",
                    "unknown_input",
                )
            if isinstance(custom_values := content.get("added", {}), dict):
                texts = _stringify_values(values)
                patient = {name: BUILTIN_FIELDS[name].parse_value(text) for name, text in texts.items()}
                attributes = {name: str(details.get(key) or "") for key, name in _DETAIL_ATTRIBUTES.items()}
                return patient, PatientDetails(**attributes), _stringify_values(custom_values)
    raise InputError(f"{path.name} is not a saved patient.", "not_a_patient_file")


def _stringify_values(values: Mapping[str, object]) -> dict[str, str]:
    return {
        name: text for name, value in values.items() if value is not None and (text := str(value).strip())
    }
