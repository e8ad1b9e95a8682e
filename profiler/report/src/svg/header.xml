<g id="still-header">
<text x="10" y="24"><tspan class="title">{title}</tspan><tspan class="quiet" dx="12">{subtitle}</tspan></text>
<g transform="translate(10 36)">{still_legend}</g>
<text class="quiet" x="10" y="67">{remark}</text>
</g>
<foreignObject id="panels" width="100%" display="none">
<div xmlns="http://www.w3.org/1999/xhtml" id="header">
<div><span class="title">{title}</span> <span class="quiet">{subtitle}</span></div>
<div id="remark" class="quiet">{remark}</div>
<div id="legend" class="row">{legend}</div>
<div class="row">
<button id="reset">Reset zoom</button>
<label><input id="invert" type="checkbox" autocomplete="off"/>Inverted</label>
<label><input id="all" type="checkbox" autocomplete="off"/>All frames</label>
<label><input id="fold" type="checkbox" autocomplete="off"/>Fold libraries</label>
<label><input id="hide" type="checkbox" autocomplete="off"/>Hide GC and compilation</label>
<label><input id="before" type="checkbox" autocomplete="off"/>Widths as before</label>
<select id="thread" aria-label="Thread" autocomplete="off"><option value="">All threads</option></select>
<select id="state" aria-label="State" autocomplete="off"><option value="">All states</option></select>
</div>
<div id="finder" class="row">
<input id="search" type="search" placeholder="Search (text or pattern)" aria-label="Search" autocomplete="off"/>
<button id="previous">Previous</button>
<button id="next">Next</button>
<span id="matched" class="quiet" role="status"></span>
</div>
</div>
<div xmlns="http://www.w3.org/1999/xhtml" id="details">
<div id="figures"></div>
<div id="caption"></div>
</div>
</foreignObject>
