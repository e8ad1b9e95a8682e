<g id="header">
<rect class="paper" width="100%" height="{height}"/>
<text x="10" y="24"><tspan id="title">{title}</tspan><tspan class="quiet" dx="12">{subtitle}</tspan></text>
<g id="legend" transform="translate(10 36)">{legend}</g>
<text id="details" x="10" y="102"></text>
<foreignObject id="controls" x="10" y="56" width="1180" height="30" display="none">
<div xmlns="http://www.w3.org/1999/xhtml">
<button id="reset">Reset zoom</button>
<label><input id="invert" type="checkbox"/>Inverted</label>
<label><input id="all" type="checkbox"/>All frames</label>
<label><input id="before" type="checkbox"/>Widths as before</label>
<select id="thread" aria-label="Thread"><option value="">All threads</option></select>
<select id="state" aria-label="State"><option value="">Running and waiting</option><option value="0">Running</option><option value="1">Waiting</option></select>
<input id="search" type="search" placeholder="Search (regular expression)" aria-label="Search"/>
<span id="matched" class="quiet"></span>
</div>
</foreignObject>
</g>
