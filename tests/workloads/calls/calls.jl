function leaf(n)
    state = 7
    for i in 0:n-1
        state = (state * 5 + i) % 65521
    end
    state
end
middle(n) = leaf(n) + leaf(n + 1)
@noinline function outer(rounds)
    sum = 0
    for round in 0:rounds-1
        sum ⊻= middle(50 + round % 2)
    end
    sum
end
println(sum(_ -> outer(Base.inferencebarrier(1000)), 1:parse(Int, ARGS[1])))
