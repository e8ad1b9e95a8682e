from concurrent import interpreters


def host():
    interpreters.create().exec("def guest(): sum(range(2 * 10**7))\nguest()")


host()
