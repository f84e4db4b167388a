"""The pinned files of the built-in tasks. docs/reference/tasks.md gives their credit and licences."""

from tune_almen.data.builtin.downloads import Release

_SHA256SUMS = """\
60f32177d667016e4ca2513fe75113f4e30b8336e3d3c5b8de4bcedfa53571bc  ALL data/Dev Data/subtaskA_dev_data.csv
405e8a28b1d79c19deb7855d44c46e9ac2e5d0d09dd2280476b21341fa492a95  ALL data/Dev Data/subtaskA_gold_answers.csv
a0fb5a54d788975168d87e058339aa490842e89c94d0719d2ca3016b47a39836  ALL data/Test Data/subtaskA_gold_answers.csv
801e49314f3d6b2dcb72f30cce58d1212b4d84c1fc9b7f1e1da27c6285a32814  ALL data/Test Data/subtaskA_test_data.csv
8a30a09dcfcdc536d03201bea976708dff3813691667a3c1a346af15bfabbc69  ALL data/Training  Data/subtaskA_answers_all.csv
e0f0dca581e92d6f97a819f44a3157058741e1c9dc92fd036f91bf3adf382215  ALL data/Training  Data/subtaskA_data_all.csv
a0b011dc2850c14da249312734ebbc2e09b599fc039778eda11b71934bfe20ea  ALL data/Dev Data/subtaskB_dev_data.csv
6df991c552e2ec20cb4b7e359901d9b9f187a3cbd22b28fc680f1414c041433e  ALL data/Dev Data/subtaskB_gold_answers.csv
8dd0bcb627ba429654573f1ed34d2e26d34dee40f8d941c88b59ca064824f0ae  ALL data/Test Data/subtaskB_gold_answers.csv
ab6977ef414cce54c684c8b03c0bab0255c5e23d6e92b116216bd9812184a13d  ALL data/Test Data/subtaskB_test_data.csv
ad35e57f7a696e16f577771a54951e1ad6c4b529ceba156264b2a936b30354f3  ALL data/Training  Data/subtaskB_answers_all.csv
12b1434468e6b1accb585d0da8b7f03c00b49540acbae387ceab43715307a998  ALL data/Training  Data/subtaskB_data_all.csv
ceb67e435b69e783e8c600924629a6e34a143dae5e844b0a05345e4e88f8a229  Subtask-1/subtask1_test.csv
619e0f1c5e1e8c30f5247a8d4a0268166090d6259f366471a0eb35b4115a6eb6  Subtask-1/subtask1_train.csv
"""


def _files(subtask: str) -> dict[str, str]:
    entries = (line.split(maxsplit=1) for line in _SHA256SUMS.splitlines())
    return {path: digest for digest, path in entries if f"/{subtask}_" in path}


_COMVE = "wangcunxiang/SemEval2020-Task4-Commonsense-Validation-and-Explanation"
_COMVE_COMMIT = "c55b1a9e6cb66997675f85073e17a9522cf38c2c"
COMVE_A = Release(_COMVE, _COMVE_COMMIT, _files("subtaskA"))
COMVE_B = Release(_COMVE, _COMVE_COMMIT, _files("subtaskB"))
COUNTERFACTUAL = Release("arielsho/SemEval-2020-Task-5", "7b1a1259bcf31dee6302c47a3958ae705c97e6ae", _files("subtask1"))
