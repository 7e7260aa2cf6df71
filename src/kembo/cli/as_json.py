"""What `--json` prints."""

import json

from kembo.findings.plain import plain


def say_json(content: object) -> None:
    print(json.dumps(plain(content), indent=2, allow_nan=False))
