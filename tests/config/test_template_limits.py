import tracemalloc

import pytest
from jinja2 import Environment

from streamcheck.config.templates import TemplateError, date_variables, render
from streamcheck.values.calendar import Calendar

PARAMS = {"ids": list(range(50_000)), "names": ["a", "b"], "table": {"x": 1}}
VARIABLES = date_variables(Calendar().parse("2026-03-14"), Calendar(), PARAMS)
BIG = "{% set big = 'x' * 1000000 %}"
LOOP = "{% for i in range(100000) %}"
DOUBLING = "{% set n = namespace(v=START) %}{% for i in range(99) %}{% set n.v = TWICE %}{% endfor %}{{ n.v }}"

PAST_A_LIMIT = [
    "{{ 'x' * 300000000 }}",
    "{{ 300000000 * [1] }}",
    "{{ 9 ** (9 ** 9) }}",
    "{{ 5 | round(-100000000) }}",
    LOOP * 3 + "{% endfor %}" * 3,
    LOOP + "{% for j in range(100000) if false %}{% endfor %}{% endfor %}",
    LOOP + "x" * 5000 + "{% endfor %}",
    BIG + "{% set all %}" + LOOP + "{{ big }}{% endfor %}{% endset %}",
    BIG + "{{ " + " ~ ".join(["big"] * 150) + " }}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
    "{% for i in [1, 2] recursive %}{{ loop([1, 2]) if loop.depth < 60 }}{% endfor %}",
    *(DOUBLING.replace("START", "'xx'").replace("TWICE", twice) for twice in ("n.v ~ n.v", "n.v + n.v", "[n.v, n.v]")),
    DOUBLING.replace("START", "9").replace("TWICE", "n.v * n.v"),
    "{{ 'x' | center(300000000) }}",
    "{{ 'x' | center(width=300000000) }}",
    "{{ 'x'.ljust(300000000) }}",
    "{{ 'x'.zfill(300000000) }}",
    "{{ 'x' | indent(300000000) }}",
    "{{ ('\n' * 100000) | indent(100000) }}",
    "{{ '\t'.expandtabs(300000000) }}",
    "{% filter center(300000000) %}x{% endfilter %}",
    "{{ range(1000) | map('center', 1000000) | list }}",
    "{{ '%300000000s' % 'x' }}",
    "{{ '%.300000000f' | format(1) }}",
    "{{ '%*s' % (300000000, 'x') }}",
    "{{ '{:>300000000}'.format('x') }}",
    "{{ '{:>{}{}}'.format('x', 30000, '0000') }}",
    BIG + "{{ ('{0}' * 1000).format(big) }}",
    BIG + "{{ ('%(a)s' * 1000) % {'a': big} }}",
    BIG + "{{ big | replace('x', big) }}",
    BIG + "{{ big | replace(new=big, old='x') }}",
    BIG + "{{ big.replace('', big) }}",
    BIG + "{{ range(1000) | map('string') | join(big) }}",
    BIG + "{{ big.join(range(1000) | map('string')) }}",
    BIG + "{{ big.translate({120: big}) }}",
    BIG + "{{ big | wordwrap(1) }}",
    "{{ [1] | batch(300000000, 0) | list }}",
    "{{ [1] | slice(300000000) | list }}",
    "{{ [[1]] | tojson(indent=300000000) }}",
    "{{ (1).to_bytes(300000000, 'big') }}",
    "{{ range(20000) | batch(1) | sum(start=[]) }}",
    "{{ logical_date.strftime('%999999Y' * 100000) }}",
    "{{ range(100000) | select('in', range(-100000, 0) | list) | list }}",
]


@pytest.mark.parametrize("template", PAST_A_LIMIT, ids=lambda template: template[-50:])
def test_a_template_past_a_limit_is_refused_in_little_memory(template):
    render("{{ ds }}", VARIABLES)
    tracemalloc.start()
    try:
        with pytest.raises(TemplateError, match="limit"):
            render(template, VARIABLES)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "template",
    [
        "id IN ({{ params.ids | join(', ') }})",
        "{% for id in params.ids %}'{{ id }}'{{ ', ' if not loop.last }}{% endfor %}",
        "{{ params.names | map('upper') | select('string') | join(' OR ') }} {{ params.names | map('upper') | first }}",
        "{% for k, v in params.table.items() | sort %}{{ k ~ '=' ~ v }}{% else %}none{% endfor %}",
        "{% set a, b = ds[:4], ds[5:7] %}{{ '%s/%02d' % (a, b | int) }} {{ '{:>6}{x}'.format(a, x=b) }} {{ ds[::-1] }}",
        "{{ (logical_date - macros.timedelta(seconds=86400 * 3650)).strftime('%Y') }} {{ 2 ** 64 % 1000000007 }}",
        "{{ 'id > 1700000000 AND n = %d' % 1700000000 }} {{ missing | default(300000000) }} {{ 1.256 | round(2) }}",
        "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(9) }}",
        "{% macro f() %}{{ caller() }}{% endmacro %}{% call f() %}!{% endcall %}",
        "{% set n = namespace(s='') %}{% for i in range(1000) %}{% set n.s = n.s ~ ', col' ~ i %}{% endfor %}{{ n.s }}",
        "{% for x in [[1, [2]], 3] recursive %}{{ loop(x) if x is iterable else loop.cycle(x, -x) }}{% endfor %}",
        "{% set q | upper %}a\nb{% endset %}{{ q | indent(4) | replace('A', 'c') }} {{ params.table | tojson }}",
        "{{ ds }}" + " -- long" * 400_000,
    ],
    ids=lambda template: template[:50],
)
def test_large_but_real_templates_render_as_plain_jinja_does(template):
    assert render(template, VARIABLES) == Environment().from_string(template).render(VARIABLES)


@pytest.mark.parametrize(
    "dataset",
    [
        """{table: t, where: "a = '{{ 'x' * 300000000 }}'"}""",
        """{table: t, checks: [{type: sql, sql: "select '{{ ds * 300000000 }}'"}]}""",
        """{table: t, on_pass: [{job: [echo, "{{ ds | center(300000000) }}"]}]}""",
    ],
)
def test_validate_names_the_limit(invoke, tmp_path, dataset):
    (tmp_path / "streamcheck.yaml").write_text(f"connections: {{w: 'sqlite:///w.db'}}\ndatasets:\n  t: {dataset}")
    result = invoke("validate")
    assert result.exit_code == 2
    assert "streamcheck.yaml:3" in result.stderr
    assert "limit of 2,000,000 characters" in result.stderr


@pytest.mark.parametrize(
    "template",
    [
        "{{ env.HOME }}",
        "{{ lipsum() }}",
        "{{ var.value.home }}",
        "{{ var.value._read }}",
        "{{ macros.ds_add.__globals__ }}",
        "{{ '{0.__globals__}'.format(macros.ds_add) }}",
        "{{ macros.dateutil.tz.gettz() }}",
    ],
)
def test_a_template_reads_only_what_is_offered(template):
    with pytest.raises(TemplateError):
        render(template, VARIABLES)
