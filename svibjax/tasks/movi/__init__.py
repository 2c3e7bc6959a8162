"""MOVi: videos of rigid objects that are tossed onto a floor, after Kubric's sets A to E, and impossible twins.

In shapes, B is the batch, T the frames of a clip, O the object slots (places for objects, which may be empty) and F the
factors.
"""

from svibjax.tasks.abilities import AuditChecks, FileScoring, NativeLayout, Problems, Prompts, Questioning, ShardLayout
from svibjax.tasks.family import Family

FAMILY = Family(
    "movi",
    __name__,
    credit='Greff et al., "Kubric: A scalable dataset generator", CVPR 2022, arXiv:2203.03570',
    abilities={
        Prompts: "prompts:PROMPTS",
        NativeLayout: "io:LAYOUT",
        ShardLayout: "io:SHARDS",
        FileScoring: "evaluation.files:SCORING",
        AuditChecks: "audit:CHECKS",
        Problems: "problems:PROBLEMS",
    },
    task_abilities={
        "movi/violations": {
            Prompts: "violations.prompts:PROMPTS",
            AuditChecks: "violations.audit:CHECKS",
            Questioning: "violations.scoring:QUESTIONING",
            FileScoring: None,
        }
    },
)
