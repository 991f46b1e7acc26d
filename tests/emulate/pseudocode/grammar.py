"""Parses the pseudocode into tuples: the name of a rule, and then its parts."""

from functools import cache

import lark

_GRAMMAR = r"""
block: statement? (";" statement?)*
?statement: "declare" NAME ":" SIZE KIND ["[" NUMBER "]"]                        -> declare
    | "if" expr "then" block ("elsif" expr "then" block)* ("else" block)? "endif" -> branch
    | "for" NAME "in" expr ":" expr "do" block "endfor"                          -> loop
    | "break"                                                                    -> leave
    | "return" expr                                                              -> give
    | postfix "=" "lambda" "(" names ")" "(" block ")"                           -> define
    | (postfix "=")+ expr                                                        -> assign
    | postfix UPDATE expr                                                        -> update
    | expr
names: NAME ("," NAME)*
?expr: either | either "?" expr ":" expr -> choose
?either: both | either "||" both -> any_of
?both: bit_or | both "&&" bit_or -> all_of
!?bit_or: bit_xor | bit_or "|" bit_xor -> binary
!?bit_xor: bit_and | bit_xor "^" bit_and -> binary
!?bit_and: equality | bit_and "&" equality -> binary
!?equality: order | equality ("==" | "!=" | "<>") order -> binary
!?order: shift | order ("<" | "<=" | ">" | ">=") shift -> binary
!?shift: sum | shift ("<<" | ">>") sum -> binary
!?sum: term | sum ("+" | "-") term -> binary
!?term: power | term ("*" | "/" | "%") power -> binary
!?power: prefix | prefix "**" prefix -> binary
!?prefix: postfix | ("-" | "+" | "!" | "~") prefix -> unary
?postfix: atom
    | postfix "." NAME                -> view
    | postfix "[" expr "]"            -> item
    | postfix "[" expr ":" expr "]"   -> between
    | postfix "[" expr "+:" expr "]"  -> onward
?atom: NAME                           -> name
    | [SIZE] NUMBER                   -> number
    | SIZE KIND "(" expr ")"          -> cast
    | NAME "(" (expr ("," expr)*)? ")" -> call
    | "{" expr ("," expr)* "}"        -> joined
    | "(" expr ")"

SIZE.2: /\d+'/
KIND: /BF|[BFIU]/
NUMBER: /(0x[0-9a-f]+|\d+(\.\d+)?)(ULL|LL|U|F)?/
NAME: /[A-Za-z_]\w*/
UPDATE: "+=" | "-="
%ignore /\s+/
%ignore /\/\/[^\n]*/
"""


class _Tuples(lark.Transformer):
    def __default__(self, rule, parts, meta):
        if rule.startswith("_"):  # lark splices these into their parents
            return lark.Tree(rule, parts)
        return (str(rule), *(str(p) if isinstance(p, lark.Token) else p for p in parts))


@cache
def _parser():
    return lark.Lark(_GRAMMAR, start="block", parser="lalr", transformer=_Tuples())


@cache
def parse(text):
    return _parser().parse(text)
