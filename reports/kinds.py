"""Each kind of task's part in a report: the sections that examine the ensemble's answers."""

from reports.sections.classes import class_blocks
from reports.sections.entities import entity_blocks
from reports.sections.label_sets import label_set_blocks
from reports.sections.mistakes import mistake_blocks
from reports.sections.numbers import number_blocks
from reports.sections.overlap import overlap_blocks

KINDS = {
    "classification": (overlap_blocks, class_blocks, mistake_blocks),
    "choice": (overlap_blocks, mistake_blocks),
    "multi-label": (label_set_blocks,),
    "regression": (number_blocks,),
    "tagging": (entity_blocks,),
}
