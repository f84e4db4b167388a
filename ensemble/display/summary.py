"""What `fit` prints: the result, then the members, and the rest if it is asked for."""

from ensemble.display.headline import headline
from ensemble.display.remarks import caveats, comparisons, fit_remarks
from ensemble.display.tables import members_table, methods_table, separate_table, sizes_table
from ensemble.record import Ensemble


def summary(ensemble: Ensemble, details: bool = False) -> str:
    parts = [
        "\n".join(headline(ensemble)),
        members_table(ensemble, details).text(),
        "\n".join([*comparisons(ensemble), *caveats(ensemble)]),
    ]
    if details:
        parts += ["\n".join(fit_remarks(ensemble)), methods_table(ensemble).text()]
        if len(ensemble.sizes) > 1:
            parts.append(sizes_table(ensemble).text())
    # A user who searched with --separate did so for this table.
    if ensemble.separate:
        parts.append(separate_table(ensemble).text())
    return "\n\n".join(parts)
