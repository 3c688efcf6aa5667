"""The verdict so far, kept on disk so that it outlives a child that crashes."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

Status = Literal["passed", "failed", "warning", "skipped"]


@dataclass
class Journal:
    path: str
    checks: list[dict[str, Any]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    # What is running, and the status that it earns by going wrong. None blames the caller.
    stage: str = "starting"
    penalty: Status | None = None
    finished: bool = False
    exception: dict[str, Any] | None = None

    @classmethod
    def load(cls, path: str) -> "Journal":
        return cls(**json.loads(Path(path).read_text()))

    def save(self) -> None:
        draft = Path(self.path + ".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(self.path)

    def enter(self, stage: str, penalty: Status | None = "failed") -> None:
        self.stage, self.penalty = stage, penalty
        self.save()

    def record(self, status: Status, detail: str = "", **more: Any) -> None:
        self.checks.append({"name": self.stage, "status": status, "detail": detail, **more})

    def fault(self, detail: str, **more: Any) -> None:
        if self.penalty is None:
            raise ValueError(f"{self.stage}: {detail}")
        self.record(self.penalty, detail, **more)

    @property
    def ok(self) -> bool:
        return all(check["status"] != "failed" for check in self.checks)

    def verdict(self) -> dict[str, Any]:
        return {"ok": self.ok, "checks": self.checks, **self.facts}
