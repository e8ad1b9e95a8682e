<g id="header">
<rect class="paper" width="100%" height="{height}"/>
<text x="10" y="24"><tspan id="title">{title}</tspan><tspan class="quiet" dx="12">{subtitle}</tspan></text>
<g id="legend" transform="translate(10 38)">
<g class="jit"><rect width="14" height="14" rx="2"/><text x="19" y="11">JIT</text></g>
<g class="native" transform="translate(56)"><rect width="14" height="14" rx="2"/><text x="19" y="11">Native</text></g>
<g class="kernel" transform="translate(132)"><rect width="14" height="14" rx="2"/><text x="19" y="11">Kernel</text></g>
<g class="unknown" transform="translate(208)"><rect width="14" height="14" rx="2"/><text x="19" y="11">Unknown</text></g>
</g>
<text id="details" x="10" y="72"></text>
<foreignObject id="controls" x="300" y="32" width="890" height="28" display="none">
<div xmlns="http://www.w3.org/1999/xhtml">
<span id="matched" class="quiet"></span>
<input id="search" type="search" placeholder="Search (regular expression)" aria-label="Search"/>
<label><input id="fold" type="checkbox"/>Fold interpreter frames</label>
<button id="reset">Reset zoom</button>
</div>
</foreignObject>
</g>
