"""Each table format, as its tools write it and as spreadsheets save it."""

import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sed.annotations.events import Event
from sed.annotations.reading import NotATable, check_column_options, read_table
from sed.annotations.table import ColumnOptions, TableKind
from sed.annotations.writers import WRITERS
from sed.annotations.writing import FileEvents
from sed.errors import SedError

HEADER = "filename\tonset\toffset\tevent_label\n"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\t"
EXPECTED = [Event(0.5, 1.25, "dog"), Event(2, 3, "tür bell")]


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="table.txt", label_column=None, file_column=None, **arguments):
        (tmp_path / name).write_bytes(text.encode())
        return read_table(tmp_path / name, ColumnOptions(label_column, file_column), **arguments)

    return read_text


def get_events(table):
    assert table.problems == []
    return [row.event for row in table.rows if row.event]


def format_raven(columns, *rows, views=("Spectrogram",)):
    """Each row is the selection number, the two times and the cells of `columns`."""
    lines = [
        "\t".join(map(str, [number, f"{view} 1", 1, onset, offset, 0, 8000, *cells]))
        for number, onset, offset, *cells in rows
        for view in views
    ]
    return "\n".join([RAVEN + columns, *lines])


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.wav\t0.5\t1.25\tdog\na.wav\t2\t3\ttür bell\nb.wav\t\t\t\n",
        "\ufeffLabel;End (s);START;File Name\r\n\r\ndog;1,25;0,5;a.wav\r\n;;;\r\ntür bell;3;2;a.wav\r\n",
        'Site 4\n,event_label,onset,offset,filename\n0,dog,"0,5",1.25,#1.wav\n1,"tür bell",2,3,#1.wav\n',
        "Recording;Site 4;;\nstart;duration;class;notes\n0,5;0,75;dog;faint\n2;1;tu\u0308r\u00a0bell;\n",
        HEADER + "a.wav\t0.5\t1.25\tdog\nevent_label\toffset\tonset\tfilename\ntür bell\t3\t2\ta.wav\n",
        "onset offset label\n0.5 1.25 dog\n2 3 tür bell\n",
        "0,500000\t1,250000\tdog\n\\\t100.0\t900.0\n2.000000\t3.000000\ttür bell\n\\\t1.0\t2.0\n",
        "audio/a.wav\tstreet\t0.5\t1.25\tdog\tmixture\naudio/a.wav\tstreet\t2\t3\ttür bell\tmixture\nb.wav\tstreet\n",
        '"0.5"\t"1.25"\t"dog"\n"2"\t"3"\t"tür bell"\n',
        "Labels of site 4\n0.5 1.25 dog\n2 3 tür bell\n",
        "0,5 1,25 dog\n2\t3\ttür bell\n",
        "night 1.wav 0.5 1.25 dog\nnight 1.wav 2 3 tür bell\n",
        *(
            format_raven(column, (1, 0.5, 1.25, "dog"), (2, 2, 3, "tür bell"), views=("Waveform", "Spectrogram"))
            for column in ("Annotation", "Species", "Label")
        ),
    ],
)
def test_event_table_variants_give_the_same_events(read, text):
    table = read(text)
    assert get_events(table) == EXPECTED
    assert table.kind == TableKind.EVENTS and not table.is_model_output


def test_space_separated_rows_keep_dots_in_labels(read):
    table = read("a.wav 1.5 2 dog\na.wav 4.0 5.0 St. Bernard\na.wav 6 7 St. Bernard no. 2\n")
    assert get_events(table) == [Event(1.5, 2, "dog"), Event(4, 5, "St. Bernard"), Event(6, 7, "St. Bernard no. 2")]
    assert get_events(read("1.5 2.5 St. Bernard\n")) == [Event(1.5, 2.5, "St. Bernard")]


@pytest.mark.parametrize("text", ["", "\n", HEADER, "onset\toffset\tlabel\n", RAVEN + "Annotation\n", RAVEN])
def test_table_without_rows_is_an_empty_event_table(read, text):
    table = read(text)
    assert (table.kind, table.rows, table.problems, table.is_model_output) == (TableKind.EVENTS, [], [], False)


@pytest.mark.parametrize("text", [HEADER + "b.wav\t\t\t\n", HEADER + "b.wav\n", HEADER + "b.wav\tNaN\tNaN\tNaN\n"])
def test_row_with_only_a_file_name_has_no_event(read, text):
    assert [(row.file, row.event) for row in read(text).rows] == [("b.wav", None)]


@pytest.mark.parametrize(
    "text", ["0.5\t1.25\n2\t3\n", "0,5 1,25\n2 3\n", "0.5\t1.25\tbark\n2\t3\n", "Start;End\n0,5;1,25\n2;3"]
)
def test_default_label_applies_to_every_event(read, text):
    assert get_events(read(text, default_label="dog")) == [Event(0.5, 1.25, "dog"), Event(2, 3, "dog")]


@pytest.mark.parametrize(
    "text",
    [
        "from,to\n0.5,1.25\n2,3\n",
        "von;bis\n0,5;1,25\n2;3\n",
        "0.5 1.25\tbark\n2 3\tbark\n",
        "0.5\t1.25 loud bark\n2\t3\n",
        "0.5,1.25\n2\t3\n",
    ],
)
def test_onset_file_may_mix_delimiters_or_have_an_unknown_header(read, text):
    table = read(text, default_label="dog")
    assert get_events(table) == [Event(0.5, 1.25, "dog"), Event(2, 3, "dog")] and not table.problems


def test_onset_file_does_not_split_a_number_with_a_space(read):
    assert read("0.5\t1.25\n2\t1 000.5\n", default_label="dog").problems


def test_all_invalid_rows_are_listed_and_valid_rows_survive(read):
    causes = {
        "a.wav\t5\t4\tdog": "the offset 4 comes before the onset 5",
        "a.wav\t-1\t4\tdog": "the onset -1 is negative",
        "a.wav\t1\t2\t": "the event has no label",
        "a.wav\t1\t2\t#N/A": "the label #N/A is a spreadsheet error",
        "a.wav\t0:01\t2\tdog": "'0:01' is not a number",
        "\t1\t2\tdog": "the row has no file name",
        "a.wav\t1\t2\tdog\tcat": "the row has 5 cells",
        'a.wav\t1\t2\t"dog': "a quote is not closed",
        "a.wav\t2\t2\tdog": "a point label",
    }
    table = read(HEADER + "\n".join([*causes, "a.wav\t0.5\t1.25\tdog"]))
    assert [row.event for row in table.rows] == EXPECTED[:1]
    for line_number, (problem, cause) in enumerate(zip(table.problems, causes.values(), strict=True), 2):
        assert f"table.txt, line {line_number}: {cause}" in problem


@pytest.mark.parametrize(
    "first", ["#DIV/0!\t1\tdog", "\t1\tdog", "about 0.5\t1\tdog", "1 200,5\t1 203\tdog", '0\t1\t"dog\nbark"']
)
def test_invalid_first_row_is_not_a_title(read, first):
    assert "line 1:" in read(f"{first}\n2\t3\tdog\n").problems[0]


def test_raven_has_one_label_column(read):
    table = read(format_raven("Annotation\tSpecies", (1, 1, 2, "faint", "robin"), (2, 3, 4, "wren?", "")))
    assert table.label_column == "Species" and [row.event.label for row in table.rows] == ["robin"]
    assert "line 3: the event has no label" in table.problems[0]


def test_unknown_label_column_needs_the_option(read):
    text = format_raven("Call type", (1, 1, 2, "trill"))
    with pytest.raises(SedError, match=r"'Call type'.*--label-column") as error:
        read(text)
    assert not isinstance(error.value, NotATable)
    assert get_events(read(text, label_column="call type")) == [Event(1, 2, "trill")]


def test_conflicting_label_columns_need_the_option(read):
    text = "onset,offset,species,class\n1,2,owl,bird\n"
    with pytest.raises(SedError, match="'species' or 'class'; choose with --label-column"):
        read(text)
    assert get_events(read(text, label_column="class")) == [Event(1, 2, "bird")]


def test_misspelt_column_option_is_an_error(read):
    table = read(format_raven("Annotation", (1, 1, 2, "faint")), label_column="Speces")
    with pytest.raises(SedError, match=r"--label-column Speces: .*'Annotation'"):
        check_column_options([table], ColumnOptions("Speces"))


def test_unknown_file_column_is_not_pooled(read, tmp_path):
    text = "take,start,end,label\nA,1,2,dog\nB,5,6,dog\n"
    with pytest.raises(SedError, match=r"'take'.*--file-column"):
        read(text)
    assert [row.file for row in read(text, file_column="take").rows] == ["A", "B"]
    assert [row.file for row in read(text, file_column="none").rows] == ["", ""]
    assert [row.file for row in read(text.replace("A,", "A.wav,").replace("B,", "B.wav,")).rows] == ["A.wav", "B.wav"]
    (tmp_path / "table.wav").touch()
    assert [row.file for row in read(text).rows] == ["", ""]


def test_pasted_raven_tables_restart_their_selection_numbers(read):
    rows = [(1, 1, 2, "a.wav", "owl"), (2, 3, 4, "a.wav", "owl"), (1, 5, 6, "a.wav", "owl"), (1, 5, 6, "b.wav", "owl")]
    table = read(format_raven("Begin File\tSpecies", *rows, views=("Waveform", "Spectrogram")))
    assert [(row.file, row.event.onset) for row in table.rows] == [
        ("a.wav", 1),
        ("a.wav", 3),
        ("a.wav", 5),
        ("b.wav", 5),
    ]


def test_raven_selection_across_two_files_is_split(read):
    rows = [(1, 58, 61, "a.wav", "b.wav", 58, "owl"), (2, 65, 67, "b.wav", "b.wav", 5, "owl")]
    table = read(format_raven("Begin File\tEnd File\tFile Offset (s)\tSpecies", *rows))
    spans = [(row.file, row.event.onset, row.event.offset) for row in table.rows]
    assert spans == [("a.wav", 58, 60), ("b.wav", 0, 1), ("b.wav", 5, 7)]


def test_raven_paths_tell_apart_files_of_equal_name(read):
    rows = [(1, 1, 2, "a.wav", "x/a.wav", 1, "owl"), (2, 61, 62, "a.wav", "y/a.wav", 1, "owl")]
    columns = "Begin File\tBegin Path\tFile Offset (s)\tSpecies"
    assert [row.file for row in read(format_raven(columns, *rows)).rows] == ["x/a.wav", "y/a.wav"]
    assert [row.file for row in read(format_raven(columns, rows[0])).rows] == ["a.wav"]


def test_raven_file_sequence_needs_file_offsets(read):
    with pytest.raises(SedError, match="File Offset"):
        read(format_raven("Begin File\tSpecies", (1, 1, 2, "a.wav", "owl"), (2, 65, 67, "b.wav", "owl")))


@pytest.mark.parametrize(
    "text",
    [
        format_raven(
            "Common Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)",
            (1, 3, 6, "Tawny Owl", "tawowl1", 0.91, "a.wav", 3),
            (2, 60, 63, "nocall", "nocall", 1.0, "b.wav", 0),
        ),
        "Start (s),End (s),Scientific name,Common name,Confidence,File\n3.0,6.0,Strix aluco,Tawny Owl,0.91,a.wav\n",
        "INDIR,FOLDER,IN FILE,OFFSET,DURATION,scientific_name,common_name,confidence\n,,a.wav,3,3,Strix,Tawny Owl,0.91",
    ],
)
def test_birdnet_results(read, text):
    table = read(text)
    assert get_events(table) == [Event(3, 6, "Tawny Owl", 0.91)]
    assert table.is_model_output and table.rows[0].file == "a.wav"


def test_few_shot_table(read):
    table = read("Audiofilename,Starttime,Endtime,Q,R\na.wav,1,2,POS,NEG\na.wav,3,4,UNK,POS\na.wav,5,6,POS,maybe\n")
    rows = [(row.event.onset, row.event.label, row.is_unknown) for row in table.rows]
    assert rows == [(1, "Q", False), (3, "Q", True), (3, "R", False)]
    assert table.labelled_classes == {"Q", "R"} and "line 4: R is 'maybe'" in table.problems[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("filename\tevent_labels\na.wav\tdog,rooster\n", [("a.wav", ("dog", "rooster"), "", "")]),
        ('fname,label\na.wav,"dog, rooster"\n', [("a.wav", ("dog", "rooster"), "", "")]),
        ("file,tag\na.wav,dog\na.wav,rooster\n", [("a.wav", ("dog",), "", ""), ("a.wav", ("rooster",), "", "")]),
        ("filename,fold,target,category,src_file\na.wav,2,0,dog,100\n", [("a.wav", ("dog",), "2", "100")]),
        (
            "slice_file_name,fsID,start,end,salience,fold,classID,class\na.wav,100,58.5,62.5,1,5,3,dog\n",
            [("a.wav", ("dog",), "5", "100")],
        ),
        ("audio/a001_0_30.wav\tcafe/restaurant\n", [("audio/a001_0_30.wav", ("cafe/restaurant",), "", "a001")]),
        ("audio/x.wav\tbus\tb020\n", [("audio/x.wav", ("bus",), "", "b020")]),
        (
            "filename\tscene_label\tidentifier\tsource_label\nx.wav\tbus\tlyon-1\ta\n",
            [("x.wav", ("bus",), "", "lyon-1")],
        ),
        ('\ufeffLabel;Fold;Path\r\n"bus"; 2 ;my clips\\x.wav\r\n;;', [("my clips/x.wav", ("bus",), "2", "")]),
    ],
)
def test_tag_tables(read, text, expected):
    table = read(text)
    assert (table.kind, get_events(table)) == (TableKind.TAGS, [])
    assert [(row.file, row.tags, row.fold, row.source) for row in table.rows] == expected


@pytest.mark.parametrize("text", ["filename\na.wav\nb c.wav\n", "a.wav\nb c.wav\n"])
def test_file_lists(read, text):
    table = read(text)
    assert table.kind == TableKind.FILES and [row.file for row in table.rows] == ["a.wav", "b c.wav"]


@pytest.mark.parametrize(
    ("name", "text", "format_name"),
    [
        ("a.TextGrid", 'File type = "ooTextFile"\n', "Praat TextGrid"),
        ("a.txt", 'File type = "ooTextFile"\nObject class = "TextGrid"\nxmin = 0\n', "Praat TextGrid"),
        ("a.svl", "<sv/>", "Sonic Visualiser"),
        ("a.csv", "0.5,1,0.75,dog\n2.0,2,1.0,cat\n", "Sonic Visualiser"),
        ("a.csv", "0.5,1,0.75\n", "Sonic Visualiser"),
        ("a.csv", "TIME,VALUE,DURATION,LABEL\n0.5,1,0.75,dog\n", "Sonic Visualiser"),
        ("a.txt", "0.5\tdog\n2.0\tcat\n", "point labels"),
        ("a.csv", "filename,time,label\na.wav,0.5,dog\n", "point labels"),
        ("a.csv", "filename,start_ms,end_ms,label\na.wav,500,750,dog\n", "not in seconds"),
        ("a.csv", "Anfang;Ende;Klasse\n0,5;1;Hund\n", "'Anfang', 'Ende', 'Klasse'"),
    ],
)
def test_unsupported_formats_are_refused_by_name(read, name, text, format_name):
    with pytest.raises(SedError, match=format_name) as error:
        read(text, name)
    assert not isinstance(error.value, NotATable)


def test_layout_overrides_recognition(read):
    text = "0.5,1,3,loud\n"
    assert get_events(read(text, layout="audacity")) == [Event(0.5, 1, "3")]
    with pytest.raises(SedError, match="does not have the columns of --layout raven"):
        read(text, layout="raven")
    with pytest.raises(SedError, match="the table formats are birdnet, raven"):
        read(text, layout="praat")


@pytest.mark.parametrize(
    "text",
    [
        "Recorded at night.\n",
        "Audio\nFrom start to end, 2 of 3 microphones.\n1. Unpack\n2 3 times a week\nThanks to all\nBye\nNow\n",
        "File splitting duration,Segment length,Sample rate,Segment overlap\n600,3.0,48000,0.0\n",
        "time\tdog\tcat\n0.040\t0.10000\t0.20000\n",
        "time\tstart\tend\tlabel\n0.040\t0.10000\t0.20000\t0.30000\n",
        "onset\toffset\tdog\n0.0\t0.1\t0.5\n0.1\t0.2\t0.25\n",
        "filename\tduration\na.wav\t10.0\n",
        "0\tdog\n1\tcat\n",
    ],
)
def test_other_text_files_are_not_tables(read, text):
    with pytest.raises(NotATable):
        read(text)


@pytest.mark.parametrize("output_format", ["tsv", "csv", "audacity", "raven"])
@pytest.mark.parametrize("labels", [[], ["=SUM(A1)", "<script>", "time", "tawny\u00a0owl"]])
def test_detect_output_round_trips_and_is_marked(read, output_format, labels):
    events, text = [Event(index, index + 1, label, 0.75) for index, label in enumerate(labels)], io.StringIO()
    WRITERS[output_format].write(text, [FileEvents("=a.wav", 9, 16000, events)])
    table = read(text.getvalue(), "a.wav" + WRITERS[output_format].suffix)
    assert [event.label for event in get_events(table)] == [label.replace("\u00a0", " ") for label in labels]
    assert table.is_model_output


def test_classify_output_is_marked_but_ratings_are_not(read):
    assert read("filename\tlabel\tconfidence\na.wav\tdog\t1.0000\n").is_model_output
    for rating in ("1", "3", "high"):
        table = read(f"onset,offset,label,confidence\n1,2,dog,{rating}\n")
        assert len(get_events(table)) == 1 and not table.is_model_output


SPANS = st.tuples(st.integers(0, 10**6), st.integers(1, 10**4)).map(lambda pair: (pair[0] / 100, sum(pair) / 100))
LABELS = st.sampled_from(["dog", "St. Bernard", "tür bell", "a, b", "a;b", 'say "hi"', "start", "2 dogs", "<b>"])
INVALID_TIMES = st.sampled_from([("5", "4"), ("-1", "2"), ("1", "x"), ("1", ""), ("1", "1e999"), ("3", "3")])


@settings(max_examples=200)
@given(
    first=st.tuples(SPANS, LABELS),
    others=st.lists(st.tuples(SPANS | INVALID_TIMES, LABELS), max_size=8),
    delimiter=st.sampled_from("\t,;"),
    decimal_mark=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n"]),
    order=st.permutations(range(4)),
    structure=st.sampled_from(["header", "tut", "audacity"]),
)
def test_valid_rows_survive_among_invalid_ones(read, first, others, delimiter, decimal_mark, newline, order, structure):
    rows, text = [first, *others], io.StringIO()
    cells = [["a.wav", *(str(time).replace(".", decimal_mark) for time in span), label] for span, label in rows]
    if structure == "header":
        cells = [[row[index] for index in order] for row in [HEADER.split(), *cells]]
    elif structure == "audacity":
        cells = [row[1:] for row in cells]
    csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(cells)
    table = read(text.getvalue())
    expected = [Event(*span, label) for span, label in rows if isinstance(span[0], float)]
    assert [row.event for row in table.rows] == expected
    assert len(table.problems) == len(rows) - len(expected)


WORDS = "filename onset offset duration label Selection Confidence time Q POS UNK a.wav dog 0 1 0.5 0,5 -1 1e999 nan"
TOKENS = st.sampled_from([*WORDS.split(), HEADER, RAVEN, "File Offset", "End File", *"\t\t\t\n\n\n,,; \"'\\#|-\0\r"])


@settings(max_examples=400)
@given(st.lists(TOKENS | st.text(max_size=2), max_size=30).map("".join), st.sampled_from(["", "dog"]))
def test_arbitrary_text_gives_valid_events_or_an_error(read, text, default_label):
    with suppress(SedError):
        events = [row.event for row in read(text, default_label=default_label).rows if row.event]
        assert all(0 <= event.onset <= event.offset < float("inf") and event.label for event in events)
