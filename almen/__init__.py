"""From labelled text to a model with a score that can be trusted.

```python
import almen

model = almen.train("tickets.csv", label="team", time_budget="5m")
model.predict(["Where is my card?"])
model.export("shipped", format="onnx")
```

Importing it is quick: torch, Ray and pandas wait until a function needs them.
"""

from almen.model import Model, load
from almen.training import train
from almen_runtime.errors import InputError, WorkError

__all__ = ["InputError", "Model", "WorkError", "load", "train"]
