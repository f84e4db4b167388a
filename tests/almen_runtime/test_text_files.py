import json

import pandas as pd
import pytest
from openpyxl import Workbook

from almen_runtime.errors import InputError
from almen_runtime.tables import read_table

TEXTS = {
    "cp1252": ["Le café était très bon, mais le service trop lent.", "Ça coûte 5 € et c\u2019est déjà trop."],
    "cp1250": ["Przesyłka dotarła szybko i wszystko działa.", "Żałuję zakupu, urządzenie się zepsuło po miesiącu."],
    "cp1251": ["Очень хороший фильм, всем советую посмотреть.", "Плохая игра актёров и скучный сюжет."],
    "cp1254": [
        "Ürün çok güzel ve kaliteli, teşekkür ederim.",
        "Kargo geç geldi ve ürün bozuktu, hiç beğenmedim.",
        "Beklediğimden daha iyi, herkese tavsiye ederim.",
        "Müşteri hizmetleri ile görüştüm ama bir şey değişmedi.",
    ],
    "shift_jis": ["とても良い映画でした。", "話が長すぎて、途中で眠ってしまいました。"],
    "gbk": ["这部电影非常好看。", "故事太长了。我看到一半就睡着了。"],
}


def table_of(texts):
    return "text;label\n" + "".join(f"{text};{n % 2}\n" for n, text in enumerate(texts))


def test_windows_1252_is_detected_and_told(write):
    table = read_table(write(table_of(TEXTS["cp1252"]).encode("cp1252")))
    assert table.column("text") == TEXTS["cp1252"]
    (note,) = table.notes
    assert "was read as CP1252" in note and "Le café était" in note and "--encoding" in note


@pytest.mark.parametrize("encoding", TEXTS)
def test_any_code_page_is_read_once_it_is_named(write, encoding):
    table = read_table(write(table_of(TEXTS[encoding]).encode(encoding)), encoding=encoding)
    assert (table.column("text"), table.notes) == (TEXTS[encoding], ())


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis", "gbk"])
def test_the_code_page_of_another_script_is_refused(write, encoding):
    with pytest.raises(InputError, match=r"line 2 is not valid UTF-8.*--encoding"):
        read_table(write(table_of(TEXTS[encoding] * 3).encode(encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "utf-32-be"])
def test_unicode_is_detected(write, encoding):
    texts = ["Fine 👍", "ᚠᚢᚦ and ሰላም"]
    table = read_table(write(table_of(texts).encode(encoding)))
    assert (table.column("text"), bool(table.notes)) == (texts, not encoding.startswith("utf-8"))


@pytest.mark.parametrize(
    "text", ["plain", "~{ab~}", "\x1b$B12\x1b(B", "\x01\x02", '<meta charset="koi8-r">', '<meta charset="koi8-r"> é']
)
def test_utf8_is_never_taken_for_another_encoding(write, text):
    table = read_table(write(table_of([text])))
    assert (table.column("text"), table.notes) == ([text], ())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_curly_quote_far_into_a_file_is_read(write, encoding):
    texts = ["The parcel came on time and nothing was missing"] * 10_000 + ["It\u2019s fine"]
    assert read_table(write(table_of(texts).encode(encoding))).column("text") == texts


def test_a_stray_byte_does_not_make_a_code_page_of_utf8(write):
    with pytest.raises(InputError, match=r"train.csv, line 42 is not valid UTF-8.*--encoding"):
        read_table(write(table_of(TEXTS["cp1252"] * 20).encode() + b"caf\xe9;0\n"))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("encoding", ["mac-roman", "cp850", "cp500", "UTF_16_LE"])
def test_a_named_encoding_decides(write, name, encoding):
    content = "text\nété\n" if name == "a.csv" else '{"text": "été"}\n'
    table = read_table(write(content.encode(encoding), name), encoding=encoding)
    assert (table.column("text"), table.notes) == (["été"], ())


def test_a_named_encoding_overrules_valid_utf8(write):
    assert read_table(write("text\né\n"), encoding="latin-1").column("text") == ["Ã©"]


def test_a_byte_order_mark_is_dropped_under_a_named_encoding(write):
    assert read_table(write("\ufeffa,1\n"), header=False, encoding="utf-8").column("0") == ["a"]


@pytest.mark.parametrize("encoding", ["klingon", "", "hex", "undefined"])
def test_an_unknown_encoding_is_refused(write, encoding):
    with pytest.raises(InputError, match=f"train.csv can't be read with --encoding '{encoding}'"):
        read_table(write("text\na\n"), encoding=encoding)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8", "utf-8-sig", "idna"])
def test_bytes_that_do_not_fit_a_named_encoding_are_refused(write, encoding):
    with pytest.raises(InputError, match=r"train.csv.*--encoding"):
        read_table(write(b"text\na\n\xe9\n"), encoding=encoding)


@pytest.mark.parametrize(("given", "written"), [("@", "@"), (" ", " "), ("§", "§"), ("tab", "\t"), (r"\t", "\t")])
def test_a_named_separator_decides(write, given, written):
    table = read_table(write(f"a,b{written}{written}1\nc,d{written}e{written}0\n"), header=False, separator=given)
    assert table.cells == [["a,b", "c,d"], ["", "e"], ["1", "0"]]


def test_a_named_separator_overrules_the_files_hint(write):
    assert read_table(write("sep=;\ntext,label\na;b,1\n"), separator=",").column("text") == ["a;b"]


@pytest.mark.parametrize("separator", ["", ";;", '"', "\n", "\r"])
def test_a_bad_separator_is_refused(write, separator):
    with pytest.raises(InputError, match="--separator"):
        read_table(write("text,label\na,1\n"), separator=separator)


def test_a_ragged_row_names_the_separator_flag(write):
    with pytest.raises(InputError, match=r"line 3 has 3 cells.*--separator"):
        read_table(write("text,label\na,1\nb,c,0\n"))


def test_sources_without_an_encoding_or_a_separator_ignore_them(write, tmp_path):
    frame = pd.DataFrame({"text": ["é@a"]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (frame, tmp_path / "a.parquet", tmp_path / "a.xlsx", write(json.dumps([{"text": "é@a"}]), "a.json")):
        assert read_table(source, encoding="cp1251", separator="@").cells == [["é@a"]]


def test_styled_empty_cells_do_not_widen_a_sheet(tmp_path):
    book = Workbook()
    book.active.append(["a", 0])
    book.active["XFD1"].number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx", header=False).cells == [["a"], ["0"]]
