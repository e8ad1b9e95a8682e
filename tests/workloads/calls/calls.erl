#!/usr/bin/env escript
-module(calls).
-mode(compile).

leaf(N, N, State) -> State;
leaf(N, I, State) -> leaf(N, I + 1, (State * 5 + I) rem 65521).

middle(N) -> leaf(N, 0, 7) + leaf(N + 1, 0, 7).

outer(0, Sum) -> Sum;
outer(Round, Sum) -> outer(Round - 1, Sum bxor middle(50 + Round rem 2)).

repeat(0, Sum) -> Sum;
repeat(Left, Sum) -> repeat(Left - 1, Sum + outer(1000, 0)).

main([Count]) -> io:format("~b~n", [repeat(list_to_integer(Count), 0)]).
