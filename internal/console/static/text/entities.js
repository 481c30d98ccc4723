// Character references. The browser's own table is out of reach, since the page may parse no HTML.

/** Each word is a character and then its name. */
const NAMED = `
  "quot #num $dollar &amp 'apos (lpar )rpar *ast <lt >gt [lbrack ]rbrack _lowbar \`grave {lbrace |vert }rbrace
  ¡iexcl ¢cent £pound ¤curren ¥yen ¦brvbar §sect ¨uml ©copy ªordf «laquo ¬not ®reg ¯macr °deg ±plusmn ²sup2 ³sup3
  ´acute µmicro ¶para ·middot ¸cedil ¹sup1 ºordm »raquo ¼frac14 ½frac12 ¾frac34 ¿iquest ÀAgrave ÁAacute ÂAcirc
  ÃAtilde ÄAuml ÅAring ÆAElig ÇCcedil ÈEgrave ÉEacute ÊEcirc ËEuml ÌIgrave ÍIacute ÎIcirc ÏIuml ÐETH ÑNtilde
  ÒOgrave ÓOacute ÔOcirc ÕOtilde ÖOuml ×times ØOslash ÙUgrave ÚUacute ÛUcirc ÜUuml ÝYacute ÞTHORN ßszlig àagrave
  áaacute âacirc ãatilde äauml åaring æaelig çccedil èegrave éeacute êecirc ëeuml ìigrave íiacute îicirc ïiuml
  ðeth ñntilde òograve óoacute ôocirc õotilde öouml ÷divide øoslash ùugrave úuacute ûucirc üuuml ýyacute þthorn
  ÿyuml ŒOElig œoelig ŠScaron šscaron ŸYuml ƒfnof ˆcirc ˜tilde ΑAlpha ΒBeta ΓGamma ΔDelta ΕEpsilon ΖZeta ΗEta
  ΘTheta ΙIota ΚKappa ΛLambda ΜMu ΝNu ΞXi ΟOmicron ΠPi ΡRho ΣSigma ΤTau ΥUpsilon ΦPhi ΧChi ΨPsi ΩOmega αalpha
  βbeta γgamma δdelta εepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi οomicron πpi ρrho ςsigmaf σsigma
  τtau υupsilon φphi χchi ψpsi ωomega ϑthetasym ϒupsih ϖpiv –ndash —mdash ‘lsquo ’rsquo ‚sbquo “ldquo ”rdquo
  „bdquo †dagger ‡Dagger •bull …hellip ‰permil ′prime ″Prime ‹lsaquo ›rsaquo ‾oline ⁄frasl €euro ℑimage ℘weierp
  ℜreal ™trade ℵalefsym ←larr ↑uarr →rarr ↓darr ↔harr ↵crarr ⇐lArr ⇑uArr ⇒rArr ⇓dArr ⇔hArr ∀forall ∂part ∃exist
  ∅empty ∇nabla ∈isin ∉notin ∋ni ∏prod ∑sum −minus ∗lowast √radic ∝prop ∞infin ∠ang ∧and ∨or ∩cap ∪cup ∫int
  ∴there4 ∼sim ≅cong ≈asymp ≠ne ≡equiv ≤le ≥ge ⊂sub ⊃sup ⊄nsub ⊆sube ⊇supe ⊕oplus ⊗otimes ⊥perp ⋅sdot ⌈lceil
  ⌉rceil ⌊lfloor ⌋rfloor ◊loz ★starf ☆star ♠spades ♣clubs ♥hearts ♦diams ✓check ✗cross ⟨lang ⟩rang`;

const characters = new Map(
  NAMED.trim()
    .split(/\s+/)
    .map((word) => [word.slice(1), word[0]]),
);
characters.set('nbsp', '\u00a0');

/**
 * A reference that is unknown, or would leave nothing to see, stays as it is written.
 * @param {string} text
 */
export const decoded = (text) =>
  text.replace(/&(?:#(\d{1,7}|x[\da-f]{1,6})|(\w{2,8}));/gi, (whole, number, name) => {
    if (name) return characters.get(name) ?? whole;
    const character = String.fromCodePoint(Math.min(Number(`0${number}`), 0x10ffff));
    return /[\p{C}\p{Z}]/u.test(character) ? whole : character;
  });
