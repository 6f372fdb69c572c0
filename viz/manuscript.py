"""A manuscript as a plain web page: its tables, its figures and its methods paragraph."""

from base64 import b64encode

import jinja2

from imputers.reporting.manuscript import Manuscript
from viz.static_figures import iter_figures

_TEMPLATE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<title>{{ manuscript.title }}</title>
<style>
body { font: 11pt/1.45 Calibri, Helvetica, Arial, sans-serif; max-width: 50em; margin: 2em auto; }
h1 { font-size: 15pt; }
h2 { font-size: 12pt; }
table { border-collapse: collapse; border-top: 1pt solid; border-bottom: 1pt solid; margin: 1em 0; }
th { border-bottom: 0.5pt solid; }
th, td { padding: 2pt 8pt; text-align: left; }
</style>
</head>
<body>
<h1>{{ manuscript.title }}</h1>
{% for section in manuscript.sections %}
{% for caption, table in section.tables.items() %}
<h2>{{ caption }}</h2>
<table>
<tr>{% for name in table.columns %}<th>{{ name }}</th>{% endfor %}</tr>
{% for row in table.values %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table>
{% endfor %}
<p><small>{{ section.notes|join(" ") }}</small></p>
{% for caution in section.cautions %}<p><b>Caution.</b> {{ caution }}</p>{% endfor %}
{% endfor %}
{% for caption, png in figures %}
<p><img src="data:image/png;base64,{{ png }}" alt="{{ caption }}" width="600"><br>{{ caption }}</p>
{% endfor %}
<h2>Methods</h2>
{% for text in manuscript.methods.paragraphs %}<p>{{ text }}</p>{% endfor %}
{% if manuscript.trial %}<p>{{ manuscript.trial.paragraph }}</p>{% endif %}
<ol>{% for source in manuscript.methods.references %}<li>{{ source }}</li>{% endfor %}</ol>
</body>
</html>
"""


def render_manuscript(manuscript: Manuscript) -> str:
    figures = [(figure.caption, b64encode(figure.png).decode()) for figure in iter_figures(manuscript)]
    template = jinja2.Template(_TEMPLATE, autoescape=True, undefined=jinja2.StrictUndefined)
    return template.render(manuscript=manuscript, figures=figures)
