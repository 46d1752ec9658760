"""Write a .sha256 file next to each artifact, in the format of `sha256sum --check`."""

import hashlib

from layout import ARTIFACTS

for artifact in ARTIFACTS:
    line = f"{hashlib.sha256(artifact.read_bytes()).hexdigest()}  {artifact.name}\n"
    artifact.with_name(f"{artifact.name}.sha256").write_text(line, newline="\n")
