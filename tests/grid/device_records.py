"""A record for every model, and what its published diagram says, written apart from the models' code.

`fields` are in PSS/E's order, if a dyr file can hold the model; a workbook's row also gets the `settings`.
`limits` gives, for each limit, what it bounds, in the model's variables. `transfer` is the diagram's transfer
function from `INPUTS` to `OUTPUTS`, on the machine's base; a name that ends in 0 is that variable's starting
value. `variants` are other values that must change the response: its group's output, or else `outputs`.
"""

from typing import NamedTuple

ROUND = "Td10=6 Td20=.04 Tq10=.6 Tq20=.06 H=4 D=1 xd=1.8 xq=1.7 xd1=.3 xq1=.5 xd2=.24 xl=.15 S10=.1 S12=.4"
SALIENT = "Td10=6 Td20=.05 Tq20=.08 H=4 D=1 xd=1.1 xq=.7 xd1=.35 xd2=.24 xl=.15 S10=.1 S12=.4"
SATURATION = "E1=2 SE1=.2 E2=3 SE2=.5"
NO_SATURATION = "SE1=0 SE2=0"
WIDE = "VRMAX=60 VRMIN=-60"
# Limiters of excitation are not modelled, a switch is unused in PSS/E too, and Ldref never changes.
UNUSED = {"Switch", "UEL", "OEL", "UELc", "Rup", "Rdown", "busr", "busr2", "BUS2", "ID"}


class Record(NamedTuple):
    fields: str
    limits: str = ""
    transfer: str = ""
    variants: tuple = ()
    outputs: str = ""
    settings: str = ""


def _direct_current(gain, limits):
    fields = f"TR=.02 KA=40 TA=.05 TB=.5 TC=.3 {WIDE} KE=.8 TE=.5 {gain}=.03 TF1=.9 Switch=0 {SATURATION}"
    loop = f"-lag(TR) * loop(lead(TC, TB) * KA * lag(TA) / (KE + slope(INT_y0) + s*TE), s*{gain} * lag(TF1))"
    return Record(fields, limits, loop, ("KE=0", "VRMAX=0", "TR=0 TA=0 TB=0 TC=0", NO_SATURATION))


def _two_inputs(cut_off):
    return Record(
        "MODE=1 busr=0 MODE2=3 busr2=0 K1=8 K2=-.3 T1=.03 T2=.05 T3=2 T4=3 T5=.2 T6=.1 T7=.3 T8=.15 T9=.1 "
        f"T10=.08 LSMAX=5 LSMIN=-5 {cut_off}",
        "LSMAX LSMIN: vsout",
        "K1 * lag(T1) * s*T3 * lag(T4) * lead(T5, T6) * lead(T7, T8) * lead(T9, T10)",
        ("MODE2=0", "T3=0"),
    )


DC1, DC2 = "VRMAX VRMIN: LA_y", "VRMAX VRMIN: LA_y / vbus"
AC1 = f"TR=.02 TB=.5 TC=.3 KA=60 TA=.05 {WIDE} TE=.6 KF=.03 TF=.9 KC=.2 KD=.4 KE=.9 {SATURATION}"
AC_FIELD = "(KE + slope(INT_y0))"  # from the alternator's voltage to its own field current
AC_OPEN = f"lead(TC, TB) * KA * lag(TA) / ({AC_FIELD} + s*TE)"
AC2 = f"lead(TC, TB) * KA * lag(TA) * loop(KB / ({AC_FIELD} + s*TE), KH * {AC_FIELD})"
SOURCE = "KG=.3 KP=5 KI=.8 VBMAX=30 KC=.2 XL=.1"
PSS2 = (
    "MODE=1 busr=0 MODE2=3 busr2=0 M=4 N=2 TW1=2 TW2=3 T6=.03 TW3=2.5 TW4=4 T7=2 KS2=.3 KS3=.9 T8=.3 T9=.08 "
    "KS1=5 T1=.2 T2=.05 T3=.15 T4=.06"
)
PSS2_PATH = (
    "wash(TW1) * wash(TW2) * lag(T6) * ((1 + s*T8) * lag(T9)**M)**N * KS1 * lead(T1, T2) * lead(T3, T4)"
)
HYDRO = "R=.05 r=.4 Tr=4 Tf=.06 Tg=.3 VELM=9 GMAX=9 GMIN=-9 Tw=1.2 At=1.2 Dt=.5 qNL=.08"

RECORDS = {
    "GENCLS": Record("H=4 D=1"),
    "GENROU": Record(ROUND, variants=("Tq10=0", "S10=0 S12=0")),
    "GENROE": Record(ROUND, variants=("S10=0 S12=0",)),
    "GENSAL": Record(SALIENT),
    "GENSAE": Record(SALIENT),
    "CSVGN1": Record(
        "K=3 T1=.05 T2=.03 T3=.2 T4=.1 T5=.03 RMIN=-900 VMAX=9 VMIN=-9 CBASE=130",
        "VMAX VMIN: VL_y; RMIN: 200 * reactor_y",
        variants=("T1=0 T4=0",),
    ),
    "IEEEVC": Record("rc=.03 xc=.08"),
    "IEEET1": Record(
        f"TR=.02 KA=40 TA=.05 {WIDE} KE=.8 TE=.5 KF=.03 TF=.9 Switch=0 {SATURATION}",
        DC1,
        "-lag(TR) * loop(KA * lag(TA) / (KE + slope(INT_y0) + s*TE), s*KF * lag(TF))",
        ("KE=0 VRMAX=0",),
    ),
    "IEEET2": Record(
        f"TR=.02 KA=40 TA=.05 {WIDE} KE=.8 TE=.5 KF=.03 TF1=.9 TF2=.4 {SATURATION}",
        DC1,
        "-lag(TR) * loop(KA * lag(TA), s*KF * lag(TF1) * lag(TF2)) / (KE + slope(INT_y0) + s*TE)",
    ),
    "IEEET3": Record(
        f"TR=.02 KA=10 TA=.05 {WIDE} TE=.5 KF=.03 TF=.9 KP=1.6 KI=1.5 VBMAX=60 KE=.9",
        "VRMAX VRMIN: LA3_y; VBMAX: VB_y",
        "-lag(TR) * loop(KA * lag(TA) / (KE + s*TE), s*KF * lag(TF))",
    ),
    "IEEEX1": _direct_current("KF1", DC1)._replace(variants=()),
    "IEEEX2": Record(
        f"TR=.02 KA=40 TA=.05 TB=.5 TC=.3 {WIDE} KE=.8 TE=.5 KF=.03 TF1=.9 TF2=.4 {SATURATION}",
        DC1,
        "-lag(TR) * loop(lead(TC, TB) * KA * lag(TA), s*KF * lag(TF1) * lag(TF2))"
        "/ (KE + slope(INT_y0) + s*TE)",
    ),
    "ESAC8B": Record(
        f"TR=.02 KP=20 KI=10 KD=3 TD=.05 KA=1.5 TA=.04 {WIDE} TE=.5 KE=.8 {SATURATION}",
        DC1,
        "-lag(TR) * (KP + KI/s + s*KD * lag(TD)) * KA * lag(TA) / (KE + slope(INT_y0) + s*TE)",
    ),
    "EXDC2": _direct_current("KF1", DC2)._replace(variants=()),
    "ESDC1A": _direct_current("KF", DC1),
    "ESDC2A": _direct_current("KF", DC2)._replace(variants=()),
    "DC4B": Record(
        f"OEL=1 UEL=1 TR=.02 KP=20 KI=10 KD=3 TD=.05 {WIDE} KA=1.5 TA=.04 KE=.8 TE=.5 KF=.03 TF=.9 VEMIN=-9 "
        + SATURATION,
        "VRMAX VRMIN: PID_y; VEMIN: INT_y",
        "-lag(TR) * loop((KP + KI/s + s*KD * lag(TD)) * vbus0 * KA * lag(TA) / (KE + slope(INT_y0) + s*TE), "
        "s*KF * lag(TF))",
        ("KI=0 TD=0",),
    ),
    "ESAC5A": Record(
        f"TR=.02 KA=40 TA=.05 {WIDE} KE=.8 TE=.5 KF=.03 TF1=.9 TF2=.4 TF3=.2 {SATURATION}",
        DC1,
        "-lag(TR) * loop(KA * lag(TA), s*KF * lag(TF1) * lead(TF3, TF2)) / (KE + slope(INT_y0) + s*TE)",
    ),
    "EXAC1": Record(AC1, DC1, f"-lag(TR) * loop({AC_OPEN}, s*KF * lag(TF) * {AC_FIELD})", ("KC=1.2", "KC=3")),
    "EXAC1A": Record(AC1, DC1, f"-lag(TR) * loop({AC_OPEN}, s*KF * lag(TF))"),
    "ESAC1A": Record(
        f"TR=.02 TB=.5 TC=.3 KA=60 TA=.05 VAMAX=70 VAMIN=-70 TE=.6 KF=.03 TF=.9 KC=.2 KD=.4 KE=.9 "
        f"{SATURATION} {WIDE}",
        "VAMAX VAMIN: LA_y; VRMAX VRMIN: VR_y",
        f"-lag(TR) * loop({AC_OPEN}, s*KF * lag(TF) * {AC_FIELD})",
    ),
    "EXAC2": Record(
        f"TR=.02 TB=.5 TC=.3 KA=60 TA=.05 VAMAX=70 VAMIN=-70 KB=2 {WIDE} TE=.6 KL=4 KH=.5 KF=.03 TF=.9 KC=.2 "
        f"KD=.4 KE=.9 VLR=5.5 {SATURATION}",
        "VAMAX VAMIN: LA_y; VRMAX VRMIN: VR_y; VLR: VR_y / (KB * KL) + VFE",
        f"-lag(TR) * loop({AC2}, s*KF * lag(TF) * {AC_FIELD})",
    ),
    "ESAC2A": Record(
        f"TR=.02 TB=.5 TC=.3 KA=60 TA=.05 VAMAX=70 VAMIN=-70 KB=2 {WIDE} TE=.6 VFEMAX=50 KH=.5 KF=.03 TF=.9 "
        f"KC=.2 KD=.4 KE=.9 {SATURATION}",
        "VAMAX VAMIN: LA_y; VRMAX VRMIN: VR_y; VFEMAX: VFE",
        f"-lag(TR) * loop({AC2}, s*KF * lag(TF) * {AC_FIELD})",
    ),
    "ESAC6A": Record(
        f"TR=.02 KA=100 TA=2 TK=.6 TB=.2 TC=.3 VAMAX=70 VAMIN=-70 {WIDE} TE=.6 VFELIM=3.6 KH=2 VHMAX=50 "
        f"TH=.1 TJ=.04 KC=.2 KD=.4 KE=.9 {SATURATION}",
        "VAMAX VAMIN: VA_y; VRMAX VRMIN: VR_y / vbus; VHMAX: VH",
        f"-lag(TR) * KA * lead(TK, TA) * lead(TC, TB) / ({AC_FIELD} + s*TE)",
    ),
    "AC8B": Record(
        f"TR=.02 kP=20 kI=10 kD=3 Td=.05 VPMAX=70 VPMIN=-70 KA=1.5 TA=.04 {WIDE} KC=.2 KD=.4 KE=.9 TE=.6 "
        f"VFEMAX=50 VEMIN=-9 {SATURATION}",
        "VPMAX VPMIN: PID_y; VRMAX VRMIN: LA_y; VFEMAX: VFE; VEMIN: INT_y",
        f"-lag(TR) * (kP + kI/s + s*kD * lag(Td)) * KA * lag(TA) / ({AC_FIELD} + s*TE)",
    ),
    "SEXS": Record(
        "TATB=.2 TB=4 K=60 TE=.06 EMIN=-60 EMAX=60",
        "EMAX EMIN: vout",
        "-lead(TATB * TB, TB) * K * lag(TE)",
        ("TE=0 EMIN=0 EMAX=3",),
    ),
    "SCRX": Record(
        "TATB=.2 TB=4 K=60 TE=.06 EMIN=-60 EMAX=60 CSWITCH=0 rcrfd=0",
        "EMAX EMIN: vout / vbus",
        "-lead(TATB * TB, TB) * K * lag(TE) * vbus0",
        ("CSWITCH=1",),
    ),
    "EXST1": Record(
        f"TR=.02 VIMAX=9 VIMIN=-9 TC=.8 TB=4 KA=80 TA=.05 {WIDE} KC=.1 KF=.01 TF=.9",
        "VIMAX VIMIN: HLI_y; VRMAX VRMIN: (vout + KC * XadIfd) / vbus",
        "-lag(TR) * loop(lead(TC, TB) * KA * lag(TA), s*KF * lag(TF))",
    ),
    "EXAC4": Record(
        f"TR=.02 VIMAX=9 VIMIN=-9 TC=.8 TB=4 KA=80 TA=.05 {WIDE} KC=.1",
        "VIMAX VIMIN: HLI_y; VRMAX VRMIN: vout + KC * XadIfd",
        "-lag(TR) * lead(TC, TB) * KA * lag(TA)",
    ),
    "ESST1A": Record(
        "UELc=1 VOSc=1 TR=.02 VIMAX=9 VIMIN=-9 TC=.8 TB=4 TC1=.1 TB1=.15 KA=80 TA=.05 VAMAX=70 VAMIN=-70 "
        f"{WIDE} KC=.1 KF=.01 TF=.9 KLR=2 ILR=2.2",
        "VIMAX VIMIN: vil_y; VAMAX VAMIN: LA_y; VRMAX: (vout + KC * XadIfd) / vbus; VRMIN: vout / vbus",
        "-lag(TR) * loop(lead(TC, TB) * lead(TC1, TB1) * KA * lag(TA), s*KF * lag(TF))",
        ("TA=0 TR=0 VAMAX=3 VAMIN=0",),
    ),
    "ESST3A": Record(
        f"TR=.02 VIMAX=9 VIMIN=-9 KM=2 TC=.8 TB=4 KA=20 TA=.05 {WIDE} {SOURCE} VGMAX=30 THETAP=10 TM=.4 "
        "VMMAX=70 VMMIN=-70",
        "VIMAX VIMIN: HLI_y; VRMAX VRMIN: LAW1_y; VMMAX VMMIN: LAW2_y; VBMAX: VB_y; VGMAX: VG_y",
        "-lag(TR) * lead(TC, TB) * KA * lag(TA) * loop(KM * lag(TM) * supply(), KG)",
    ),
    "ESST4B": Record(
        f"TR=.02 KPR=5 KIR=4 {WIDE} TA=.05 KPM=.8 KIM=.5 VMMAX=70 VMMIN=-70 {SOURCE} THETAP=10",
        "VRMAX VRMIN: PI1_y; VMMAX VMMIN: PI2_y; VBMAX: VB_y",
        "-lag(TR) * (KPR + KIR/s) * lag(TA) * loop((KPM + KIM/s) * supply(), KG)",
        ("TR=0 TA=0 KIM=0 KG=0 VRMAX=1 VRMIN=-1",),
    ),
    "EXPIC1": Record(
        f"TR=.02 KA=4 TA1=.8 VR1=70 VR2=-70 TA2=.05 TA3=.1 TA4=.15 {WIDE} KF=.03 TF1=.9 TF2=.2 EFDMAX=80 "
        f"EFDMIN=-80 KE=.8 TE=.3 {SATURATION} KP=5 KI=.8 KC=.2",
        "VR1 VR2: PI_y; VRMAX VRMIN: VR_y; EFDMAX EFDMIN: E0_y",
        "-lag(TR) * loop(KA * (1 + s*TA1) / s * lead(TA3, TA4) * lag(TA2), s*KF * lag(TF1) * lag(TF2))"
        "* supply() / (KE + slope(INT_y0) + s*TE)",
        ("KP=0 KI=0", "TE=0 TA2=0 TA3=0 TA4=0 KF=0 TF2=0"),
    ),
    "TGOV1": Record(
        "R=.05 T1=.3 VMAX=9 VMIN=-9 T2=1 T3=4 Dt=.5", "VMAX VMIN: LAG_y", "-lag(T1) * lead(T2, T3) / R - Dt"
    ),
    "GAST": Record(
        "R=.05 T1=.3 T2=.2 T3=2 AT=.43 KT=2 VMAX=9 VMIN=-9 Dt=.5",
        "VMAX VMIN: LAG_y; AT: LVG_y",
        "-lag(T1) * lag(T2) / R - Dt",
    ),
    "IEESGO": Record(
        "T1=.1 T2=.05 T3=.2 T4=.3 T5=2 T6=.4 K1=20 K2=.7 K3=.4 PMAX=9 PMIN=-9",
        "PMAX PMIN: HL_y",
        "-K1 * lead(T2, T1) * lag(T3) * lag(T4) * (1 - K2 + K2 * lag(T5) * (1 - K3 + K3 * lag(T6)))",
    ),
    "IEEEG1": Record(
        "BUS2=0 ID=0 K=20 T1=.2 T2=.1 T3=.15 UO=9 UC=-9 PMAX=9 PMIN=-9 T4=.2 K1=.3 K2=0 T5=.6 K3=.25 K4=0 "
        "T6=.3 K5=.2 K6=0 T7=.25 K7=.15 K8=0",
        "PMAX PMIN: IAW_y; UO UC: rate(IAW_y)",
        "-K * lead(T2, T1) * lag(T3) * lag(T4) * (K1 + lag(T5) * (K3 + lag(T6) * (K5 + lag(T7) * K7)))",
        ("T1=0 T2=0 T5=0 T6=0 T7=0",),
    ),
    "HYGOV": Record(
        HYDRO,
        "GMAX GMIN: dg; VELM: abs(rate(dg))",
        "-loop(lag(Tf) * (1 + s*Tr) / (s*r*Tr), R) * lag(Tg) * At"
        "* (1 - s*Tw * (q_y0/2 - qNL)) / (1 + s*Tw * q_y0/2 / 2) - Dt * q_y0/2",
    ),
    "IEEEG3": Record(
        "TG=.3 TP=.06 UO=9 UC=-9 PMAX=9 PMIN=-9 Rperm=.05 Rtemp=.4 TR=4 TW=1.2 a11=.5 a13=1.1 a21=1.4 a23=.9",
        "PMAX PMIN: GATE_y; UO UC: pilot_y",
        "-loop(lag(TP) / (s*TG), Rperm + Rtemp * wash(TR)) * (a23 - a13 * a21 * s*TW * lag(a11 * TW))",
    ),
    "GGOV1": Record(
        "Rselect=1 Flag=1 R=.04 Tpelec=.5 maxerr=9 minerr=-9 Kpgov=8 Kigov=2 Kdgov=.5 Tdgov=.3 Vmax=9 "
        "Vmin=-9 Tact=.3 Kturb=1.5 Wfnl=.2 Tb=.3 Tc=.1 Teng=.1 Tfload=.8 Kpload=1.5 Kiload=.7 "
        "Ldref=.47 Dm=.5 Ropen=9 Rclose=-9 Kimw=.05 Aset=.02 Ka=10 Ta=.1 Trate=180 db=.0005 "
        "Tsa=.4 Tsb=.5 Rup=99 Rdown=-99",
        "maxerr minerr: error; Vmax Vmin: fsr_y; Ropen Rclose: rate(valve)",
        "Trate / 200 * (Kturb * (valve0 - (Kpgov + Kigov/s + s*Kdgov * lag(Tdgov)) * lag(Tact))"
        "* exp(-s*Teng) * lead(Tc, Tb) - Dm)",
        ("Rselect=0", "Rselect=-1", "Rselect=-2", "Flag=0", "Dm=-2", "Kpload=0 Ka=0 Teng=0 Trate=0 Kpgov=0"),
    ),
    "IEEEST": Record(
        "MODE=1 busr=0 A1=.1 A2=.004 A3=.08 A4=.003 A5=.05 A6=.002 T1=.2 T2=.1 T3=.3 T4=.15 T5=2 T6=3 KS=8 "
        "LSMAX=5 LSMIN=-5 VCU=1.4 VCL=.8",
        "LSMAX LSMIN: vsout",
        "(1 + A5*s + A6*s**2) / (1 + A1*s + A2*s**2) / (1 + A3*s + A4*s**2) * lead(T1, T2) * lead(T3, T4)"
        "* KS * s*T5 * lag(T6)",
        (*(f"MODE={mode} KS=.5" for mode in range(2, 7)), "A3=0 A4=0", "A1=0 A2=0", "A2=0 A4=0"),
    ),
    "IEE2ST": _two_inputs("VCU=1.4 VCL=.8"),
    "ST2CUT": _two_inputs("VCU=.3 VCL=-.3")._replace(variants=()),
    "PSS2A": Record(
        f"{PSS2} VSTMAX=5 VSTMIN=-5", "VSTMAX VSTMIN: vsout", PSS2_PATH, ("M=5 N=1 TW4=0 T6=0", "M=0 N=0")
    ),
    "PSS2B": Record(
        f"{PSS2} T10=.1 T11=.05 VS1MAX=9 VS1MIN=-9 VS2MAX=9 VS2MIN=-9 VSTMAX=5 VSTMIN=-5",
        "VSTMAX VSTMIN: vsout; VS1MAX VS1MIN: VS1; VS2MAX VS2MIN: VS2 + Pe[0] / 2",
        f"{PSS2_PATH} * lead(T10, T11)",
    ),
    "STAB1": Record(
        "KT=8 T=2 T1T3=2 T3=.1 T2T4=1.5 T4=.15 HLIM=5",
        "HLIM: abs(vsout)",
        "s * KT*T * lag(T) * lead(T1T3 * T3, T3) * lead(T2T4 * T4, T4)",
    ),
    "STAB2A": Record(
        "K2=.9 T2=3 K3=.8 T3=1.5 K4=.2 K5=.8 T5=.03 HLIM=5",
        "HLIM: abs(vsout)",
        "-(K2 * wash(T2))**3 * (K3 * lag(T3) + K4) * (K5 * lag(T5))**2",
    ),
}

# The models that only ANDES's own formats hold.
STEAM = RECORDS["TGOV1"]
DEAD_BAND = "dbL=-.002 dbU=.003"
MOTOR = "rs=.01 xs=.1 rr1=.02 xr1=.1 xm=3 Hm=1 c1=.1 c2=.15 c3=.3"
RATED = "Sn=200 Vn=110"
VIRTUAL = "kw=20 kv=.05 M=6 D=40 Kpvd=.5 Kivd=.02 Kpvq=.5 Kivq=.02"
FORMING = (
    "rf=.02 xf=.2 dwmax=75 dwmin=-75 wdrp=.04 Qdrp=.03 Tr=.03 Te=.05 KPi=.3 KIi=2 KPv=2 KIv=4 "
    "Pmax=9 Pmin=-9 KPplim=.5 KIplim=3 Qmax=9 Qmin=-9 KPqlim=.1 KIqlim=1.5 Tpm=.03"
)
SOLAR = (
    "xc=.05 qmx=9 qmn=-9 v0=.97 v1=1.06 dqdv=-1 fdbd=-.1 ddn=1.5 ialim=9 vt0=.55 vt1=.9 vt2=1.1 vt3=1.5 "
    "vrflag=.7 ft0=55 ft1=59.7 ft2=60.3 ft3=64 frflag=.7 tip=.05 tiq=.06"
)
SOLAR_LIMITS = "qmx qmn: Qlim; ialim: hypot(IpHL_y, IqHL_y)"
BATTERY = "Tf=1.1 SOCinit=.5 En=1 EtaC=.9 EtaD=.8"
CONTROL = "PFFLAG=0 VFLAG=0 QFLAG=0 PFLAG=0 PQFLAG=0 Vdip=0 Vup=9"


def _forming(fields):
    return Record(
        fields, "dwmax dwmin: dw_y; Pmax Pmin: Psig_y; Qmax Qmin: Qsig_y", outputs="Pe Qe", settings="Sn=200"
    )


def _distributed(fields, limits, outputs, *variants):
    return Record(fields, limits, variants=variants, outputs=outputs, settings="Sn=200 pqflag=1")


VEHICLES = _distributed(f"{SOLAR} {BATTERY} pmn=-9", f"{SOLAR_LIMITS}; pmn: Plim", "Pe Qe SOC")
RECORDS |= {
    "TG2": Record(
        "R=.05 pmax=9 pmin=-9 dbl=-.003 dbu=.002 T1=1 T2=4", "pmax pmin: pout", "-lead(T1, T2) / R"
    ),
    "TGOV1N": STEAM,
    "TGOV1DB": Record(f"{STEAM.fields} {DEAD_BAND}", STEAM.limits),
    "TGOV1NDB": Record(f"{STEAM.fields} {DEAD_BAND}", STEAM.limits),
    "HYGOVDB": Record(f"{HYDRO} {DEAD_BAND}", RECORDS["HYGOV"].limits),
    "HYGOV4": Record(
        "Rperm=.05 Rtemp=.4 UO=9 UC=-9 PMAX=9 PMIN=-9 Tp=.06 Tg=.3 Tr=4 Tw=1.2 At=1.2 Dturb=.5 "
        "Hdam=1.1 qNL=.08",
        "PMAX PMIN: GATE_y; UO UC: rate(GATE_y)",
        "-loop(lag(Tp) / (s*Tg), Rperm + Rtemp * wash(Tr)) * At * Hdam**1.5"
        "* (1 - s*Tw * (q_y0/2 - qNL) / Hdam) / (1 + s*Tw * q_y0/2 / Hdam / 2) - Dturb * GATE_y0/2",
    ),
    "SHAFT5": Record(
        "MHP=1 MIP=1.5 MLP=2 MEX=.8 KHP=2 KIP=3 KLP=4 KEX=1.5 DHP=2 DIP=2 DLP=2 DEX=2 "
        "D12=9 D23=9 D34=9 D45=9",
        outputs="dHP dEX",
    ),
    "Motor3": Record(MOTOR, outputs="p q", settings=RATED),
    "Motor5": Record(f"{MOTOR} rr2=.02 xr2=.08", outputs="p q", settings=RATED),
    "ZIP": Record(
        "kpp=20 kpi=30 kpz=50 kqp=10 kqi=20 kqz=70",
        variants=("kpp=50 kpz=20", "kpi=60 kpz=20", "kqp=60 kqz=20", "kqi=70 kqz=20"),
        outputs="v a",
    ),
    "FLoad": Record("ap=1.5 aq=2 bp=4 bq=-9", outputs="v a"),
    "BusFreq": Record("Tf=.15 Tw=.2", outputs="f"),
    "BusROCOF": Record("Tf=.05 Tw=.2 Tr=.15", outputs="Wf_y"),
    "PMU": Record("Ta=.1 Tv=.1", outputs="am vm"),
    "PLL1": Record("Kp=.01 Ki=.01 Tf=.03 Tp=.04", outputs="am"),
    "PLL2": Record("Kp=.05 Ki=.2", outputs="am"),
    "REGCV1": Record(
        f"{VIRTUAL} Tc=.02 ra=.02 xs=.2 KpId=.05 KiId=.01 KpIq=.05 KiIq=.01",
        outputs="Pe Qe",
        settings="Sn=200",
    ),
    "REGCV2": Record(f"{VIRTUAL} Tid=.03 Tiq=.04", outputs="Pe Qe", settings="Sn=200"),
    "REGF3": _forming(FORMING),
    "REGF1": _forming(FORMING),
    "REGF2": _forming(f"{FORMING} mf=.5 dd=.11"),
    "PVD1": _distributed(SOLAR, SOLAR_LIMITS, "Pe Qe", "recflag=0", "vrflag=0", "frflag=0"),
    "ESD1": _distributed(f"{SOLAR} {BATTERY}", SOLAR_LIMITS, "Pe Qe SOC", "SOCmin=.49", "SOCmax=.4"),
    "EV1": VEHICLES,
    "EV2": VEHICLES._replace(settings=f"{VEHICLES.settings} pcap=1"),
    "REGCP1": Record("Khv=.7 Lvpnt1=.9", outputs="Pe Qe", settings="Sn=200"),
    "REECA1E": Record("Kf=10 Kdf=1", outputs="Pe", settings=CONTROL),
    "REECA1G": Record("Kf=10", outputs="Pe", settings=CONTROL),
    "WTDS": Record("H=1 D=1", outputs="wg"),
}

# Every other model, but for the renewable plants of test_renewables.py and those that are refused.
WITHOUT_RECORD = {
    "has a test of its own": "DGPRCT1 Netted",
    "is part of the network": "Bus Line Jumper Fortescue PQ PV Slack Shunt ShuntTD ShuntSw",
    "is part of a direct-current power flow": "VSCShunt Node Ground R L C RCp RCs RLs RLCs RLCp",
    "is an event": "Toggle Fault Alter",
    "needs a file, which is refused": "TimeSeries PLBVFU1",
    "only sums up the grid": "Summary Output Area ACE ACEc COI FreqDiv",
}
