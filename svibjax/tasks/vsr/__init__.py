"""Spatial captions: decide whether a caption is true of a picture, as in Visual Spatial Reasoning (VSR)."""

from svibjax.tasks.abilities import AuditChecks, FileScoring, NativeLayout, Problems, Prompts, Questioning
from svibjax.tasks.family import Family

FAMILY = Family(
    "vsr",
    __name__,
    credit="VSR (Liu, Emerson and Collier, arXiv:2205.00363)",
    export_size=416,
    abilities={
        Prompts: "prompts.questions:PROMPTS",
        NativeLayout: "io.writer:LAYOUT",
        AuditChecks: "audit:CHECKS",
        FileScoring: "evaluation:SCORING",
        Questioning: "evaluation:QUESTIONING",
        Problems: "problems:PROBLEMS",
    },
)
